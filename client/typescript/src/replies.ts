// What callers get back. It is all plain data, in the JSON form that the HTTP API has.

import { type DescMessage, type MessageJsonType, type MessageShape, toJson } from "@bufbuild/protobuf";

import type { ExperimentJson } from "./gen/stoprule/v1/experiment_pb.js";
import type { ChangeJson } from "./gen/stoprule/v1/history_pb.js";
import {
  Fate as FateNumber,
  type NextBatchResponse,
  type NextResponse,
  type WaitJson,
  WaitReason,
  WaitSchema,
} from "./gen/stoprule/v1/pulls_pb.js";
import { type ResultJson, ResultSchema } from "./gen/stoprule/v1/result_pb.js";
import { checkKnown, unknownValue } from "./unknown-values.js";

export type Status = ExperimentJson;
export type Result = ResultJson;
export type Change = ChangeJson;
export type Wait = WaitJson;
/** What became of a reward. */
export type Fate = Lowercase<Exclude<keyof typeof FateNumber, "UNSPECIFIED">>;

export interface Pull {
  /** The arm to serve. It is always there, but counts only with an `id`. */
  arm: string;
  id?: string;
  /** Whether this call issued the pull. */
  isNew: boolean;
  /** Why there is no `id`, while the experiment runs. */
  wait?: Wait;
  result?: Result;
}

export function jsonOf<D extends DescMessage>(schema: D, message: MessageShape<D>): MessageJsonType<D> {
  checkKnown(schema, message);
  return toJson(schema, message, { alwaysEmitImplicit: true }) as MessageJsonType<D>;
}

export function fateOf(fate: FateNumber | undefined): Fate {
  if (!fate || !(fate in FateNumber)) throw unknownValue("fate", String(fate));
  return FateNumber[fate].toLowerCase() as Fate;
}

export function pullOf({ arm, reply, standingResult }: NextResponse): Pull {
  const assigned = reply.case === "assigned" && { id: String(reply.value.pullId), isNew: reply.value.isNew };
  return { arm, isNew: false, ...assigned, ...explanation(reply, standingResult) };
}

/** One for each of those that were asked for, which have no unit if a count was. */
export function pullsOf(batch: NextBatchResponse, units: (string | undefined)[]): Pull[] {
  const { wait, ...result } = explanation(batch.shortfall, batch.standingResult);
  const isOverride = batch.shortfall.case === "wait" && batch.shortfall.value.reason === WaitReason.OVERRIDDEN;
  const overrides = new Map(Object.entries(batch.overrides));
  let place = 0;
  return units.map((unit) => {
    const [id, arm] = [batch.pullIds[place], batch.armNames[batch.armIndexes[place] ?? -1]];
    if (id !== undefined && arm !== undefined && batch.units[place] === unit) {
      return { arm, id: String(id), isNew: batch.isNew[place++] ?? true, ...result };
    }
    const override = overrides.get(unit ?? "");
    const why = override === undefined || isOverride ? wait : ({ reason: "WAIT_REASON_OVERRIDDEN" } as const);
    return { arm: override ?? batch.fallbackArm, isNew: false, ...(why && { wait: why }), ...result };
  });
}

function explanation(
  why: NextResponse["reply"],
  standing: NextResponse["standingResult"],
): Pick<Pull, "wait" | "result"> {
  const result = why.case === "result" ? why.value : standing;
  return {
    ...(why.case === "wait" && { wait: jsonOf(WaitSchema, why.value) }),
    ...(result && { result: jsonOf(ResultSchema, result) }),
  };
}
