// A reply that holds something from a later release is an error. It is never read as something else.

import type { DescEnum, DescMessage, Message } from "@bufbuild/protobuf";
import { isReflectMessage, reflect, type ReflectMessage } from "@bufbuild/protobuf/reflect";

import { invalid, type StopruleError } from "./errors.js";

export function unknownValue(field: string, value: string): StopruleError {
  return invalid(field, `${value} is not a value that this release knows; upgrade stoprule`);
}

/** Refuse an unknown enum value, or an unknown kind of goal or reward model. An unknown field is passed over. */
export function checkKnown(schema: DescMessage, message: Message, path = ""): void {
  check(reflect(schema, message), path);
}

function check(message: ReflectMessage, path: string): void {
  const [only, ...others] = message.members;
  if (only?.kind === "oneof" && !others.length && !message.oneofCase(only) && message.getUnknown()?.length) {
    throw unknownValue(path, "its kind");
  }
  for (const field of message.fields) {
    if (!(field.enum ?? field.message) || !message.isSet(field)) continue;
    const place = path ? `${path}.${field.localName}` : field.localName;
    if (field.fieldKind === "list") for (const item of message.get(field)) checkItem(item, field.enum, place);
    else if (field.fieldKind === "map") for (const [, item] of message.get(field)) checkItem(item, field.enum, place);
    else checkItem(message.get(field), field.enum, place);
  }
}

function checkItem(item: unknown, values: DescEnum | undefined, path: string): void {
  if (values && !Object.hasOwn(values.value, item as number)) throw unknownValue(path, String(item));
  if (isReflectMessage(item)) check(item, path);
}
