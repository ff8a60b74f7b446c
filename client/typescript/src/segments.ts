// A pull's values of the attributes that an experiment declares.

import { invalid } from "./errors.js";

const LONGEST = 256;

/** A value of each attribute. A missing or undeclared value counts as "other". */
export type Segments = Readonly<Record<string, unknown>>;

export type Texts = Record<string, string>;

/** If the `declared` attributes are known, any other is refused here, and not later along with all of its batch. */
export function checkSegments(given: unknown, declared?: object): Texts | undefined {
  if (given === undefined || given === null) return undefined;
  if (typeof given !== "object" || Symbol.iterator in given) {
    throw invalid("segments", "must be an object with a value for each attribute");
  }
  const odd = declared && Object.keys(given).find((name) => !Object.hasOwn(declared, name));
  if (odd !== undefined) throw invalid("segments", `${JSON.stringify(odd)} is not an attribute of the experiment`);
  return Object.fromEntries(Object.entries(given).map(([name, value]) => [name, valueText(value)]));
}

/** Those of a context's attributes that are declared. No other leaves the process. */
export function declaredIn(context: Segments, declared: object): Segments {
  return Object.fromEntries(Object.entries(context).filter(([name]) => Object.hasOwn(declared, name)));
}

export function segmentColumns(items: (Texts | undefined)[]): Record<string, { values: string[] }> {
  const names = new Set(items.flatMap((own) => Object.keys(own ?? {})));
  const column = (name: string) => items.map((own) => (own && Object.hasOwn(own, name) ? (own[name] ?? "") : ""));
  return Object.fromEntries([...names].map((name) => [name, { values: column(name) }]));
}

/** All of an item's text, to tell its size in a request. Each value takes two bytes more. */
export function textOf({ unit, segments }: { unit?: string; segments?: Texts }): string {
  return [unit ?? "", ...Object.values(segments ?? {})].join(" ");
}

/** As JSON would spell it. What could not have been declared has no text. */
function valueText(value: unknown): string {
  if (typeof value === "string") return value.length > 2 * LONGEST || /\p{Surrogate}/u.test(value) ? "" : value;
  return typeof value === "boolean" || typeof value === "bigint" || Number.isSafeInteger(value) ? String(value) : "";
}
