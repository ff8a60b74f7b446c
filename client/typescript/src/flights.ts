// The request that carries a party's calls, and what its response means for each of them.

import { create, type MessageInitShape } from "@bufbuild/protobuf";

import { type Code, StopruleError } from "./errors.js";
import type { CallGroupSchema, GroupReply, JoinCallsResponse } from "./gen/stoprule/v1/joining_pb.js";
import { NextResponseSchema, ReportResponseSchema } from "./gen/stoprule/v1/pulls_pb.js";
import { micros } from "./inputs.js";
import { requestId } from "./request-ids.js";
import { segmentColumns, type Texts } from "./segments.js";

/** The values are checked already, so each of them can be encoded. */
export interface Joinable {
  method: "next" | "report";
  request: {
    name: string;
    uid: string;
    unit?: string;
    covariate?: number;
    segments?: Texts;
    pullId?: bigint;
    reward?: number;
    metric?: string;
    eventTime?: Date;
  };
}

/** The call may have counted. It goes alone, and says where it was. */
export interface Doubt {
  firstAttempt: { requestId: string; place: number };
  isSlow: boolean;
}

/** With none, the call was not done. */
export type Outcome = { reply: unknown } | StopruleError | Doubt | undefined;

interface Group {
  requestId: string;
  calls: [Joinable, ...Joinable[]];
}

export class Flight {
  readonly #groups: Group[] = [];
  /** For each call: the number of its group, and its place there. */
  readonly #places: [number, number][] = [];

  /** Calls may pass each other, unless they are for one unit or pull of one experiment. */
  constructor(calls: Joinable[]) {
    const [numbers, shapes] = [new Map<string, number>(), new Map<string, string>()];
    for (const call of calls) {
      const { name, unit, pullId } = call.request;
      const [shape, subject] = [shapeOf(call), JSON.stringify([name, unit, String(pullId)])];
      if ((unit ?? pullId) !== undefined) {
        if ((shapes.get(subject) ?? shape) !== shape) for (const each of [numbers, shapes]) each.clear();
        shapes.set(subject, shape);
      }
      const number = numbers.get(shape) ?? this.#groups.length;
      numbers.set(shape, number);
      const size = this.#groups[number]?.calls.push(call);
      if (!size) this.#groups.push({ requestId: requestId(), calls: [call] });
      this.#places.push([number, (size ?? 1) - 1]);
    }
  }

  get request() {
    return { groups: this.#groups.map(columnsOf) };
  }

  /** With no response, any of the calls may have counted. */
  outcomes(response?: JoinCallsResponse): Outcome[] {
    return this.#places.map(([number, place]) => {
      const [reply, requestId] = [response?.replies[number], this.#groups[number]?.requestId ?? ""];
      return reply && !reply.putOff ? outcomeAt(reply, place) : { firstAttempt: { requestId, place }, isSlow: !!reply };
    });
  }
}

function shapeOf({ method, request: { name, uid, metric, unit, covariate, segments = {} } }: Joinable): string {
  const absent = [metric, unit, covariate].map((each) => each === undefined);
  return JSON.stringify([method, name, uid, String(metric), absent, Object.keys(segments)]);
}

function columnsOf({ requestId, calls }: Group): MessageInitShape<typeof CallGroupSchema> {
  const [{ method, request: first }, requests] = [calls[0], calls.map(({ request }) => request)];
  const common = { name: first.name, uid: first.uid, requestId, units: requests.flatMap(({ unit }) => unit ?? []) };
  if (method === "next") {
    const covariates = requests.flatMap(({ covariate }) => covariate ?? []);
    const segments = segmentColumns(requests.map((own) => own.segments));
    return { ...common, nextCount: calls.length, covariates, segments };
  }
  return {
    ...common,
    metric: first.metric,
    pullIds: requests.flatMap(({ pullId }) => pullId ?? []),
    rewards: requests.flatMap(({ reward }) => reward ?? []),
    eventTimeMicros: requests.map(({ eventTime }) => (eventTime ? micros(eventTime) : 0n)),
  };
}

function outcomeAt({ fates, pullIds, arms, isNew, standingResult, others }: GroupReply, place: number): Outcome {
  if (fates[place]) return { reply: create(ReportResponseSchema, { fate: fates[place] }) };
  if (pullIds[place]) {
    const reply = { case: "assigned", value: { pullId: pullIds[place], isNew: isNew[place] } } as const;
    return { reply: create(NextResponseSchema, { arm: arms[place], reply, standingResult }) };
  }
  const other = others.find(({ places }) => places.includes(place))?.reply;
  if (other?.case !== "refusal") return other?.value && { reply: other.value };
  const { code, message, field, reason } = other.value;
  return new StopruleError(code.toLowerCase() as Code, message, field || undefined, reason);
}
