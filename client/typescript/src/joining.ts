// Concurrent `next` and `report` calls leave together. A call that finds its lane free leaves at once.
//
// Each call keeps its own request id, so it can always be sent again, in any company or alone.

import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";

import { type Code, StopruleError } from "./errors.js";
import { type JoinCallsResponse, JoinedCallSchema, type JoinedReply } from "./gen/stoprule/v1/joining_pb.js";
import { afterCallers, sharesPromises } from "./runtime.js";

/** A party of this many leaves at once, so that the client and the server can work at the same time. */
const FULL = 128;
/** The longest that a party waits for the one ahead, whose experiments then count as slow. */
const LONGEST_WAIT_MS = 50;
/** If the server is far or busy, no experiment is to blame. The wait is then so many usual flights, within a limit. */
const [USUAL_FLIGHTS, MOST_STRETCH] = [3, 10];
/** After a gateway has turned a party away, calls go alone for this long. */
const REFUSED_MS = 60_000;
const SHARED = "";
const CALLS_FIELD = 1;

export interface JoinableCall<R> {
  method: "next" | "report";
  experiment: string;
  /** The encoded request. */
  body: Uint8Array;
  /** By when the joined attempt must have ended. */
  until: number;
  /** Send it by itself, with all its retries. */
  alone(): Promise<R>;
}

interface Seat {
  call: JoinableCall<unknown>;
  /** With no reply, the call goes alone. */
  settle(reply?: JoinedReply["reply"] | Promise<unknown>): void;
}

interface Party {
  lane: string;
  seats: Seat[];
  /** When it began to form, and then when it left. */
  since: number;
  timer?: ReturnType<typeof setTimeout>;
  hasLanded?: boolean;
  /** The experiments that count as slow until it lands. */
  slow: Set<string>;
}

/** It gives nothing if a gateway would not pass the request on, and fails in any other trouble. */
type Send = (body: Uint8Array, milliseconds: number) => Promise<JoinCallsResponse | undefined>;

/** All experiments share one lane, but a slow one has a lane of its own. */
export class Joiner {
  readonly #send: Send;
  readonly #mostWait: number;
  #usualFlight = 0;
  readonly #forming = new Map<string, Party>();
  /** The party that left each lane last, while it holds the lane. */
  readonly #ahead = new Map<string, Party>();
  readonly #overdue = new Set<Party>();
  #refusedUntil = sharesPromises() ? 0 : Infinity;

  constructor(timeoutMs: number, send: Send) {
    this.#send = send;
    this.#mostWait = Math.min(MOST_STRETCH * LONGEST_WAIT_MS, timeoutMs / 10);
  }

  get #longestWait(): number {
    return Math.min(Math.max(LONGEST_WAIT_MS, USUAL_FLIGHTS * this.#usualFlight), this.#mostWait);
  }

  async run<R>(call: JoinableCall<R>): Promise<R> {
    for (let apart = false; performance.now() >= this.#refusedUntil; apart = true) {
      const reply = await new Promise<unknown>((settle) => {
        this.#board({ call, settle }, apart);
      });
      if (reply === undefined) break;
      if (!isJoined(reply)) return reply as R;
      if (reply.case === "refusal") {
        const { code, message, field, reason } = reply.value;
        throw new StopruleError(code.toLowerCase() as Code, message, field || undefined, reason);
      }
      if (reply.case) return reply.value as R;
    }
    return call.alone();
  }

  #board(seat: Seat, apart: boolean): void {
    const [name, now] = [seat.call.experiment, performance.now()];
    this.#markIfOverdue(this.#ahead.get(SHARED), now);
    const lane = apart || [...this.#overdue].some(({ slow }) => slow.has(name)) ? name : SHARED;
    const party = this.#forming.get(lane) ?? { lane, seats: [], since: now, slow: new Set() };
    party.seats.push(seat);
    if (apart) this.#overdue.add(party);
    if (apart) party.slow.add(name);
    const wait = (this.#ahead.get(lane)?.since ?? -Infinity) + this.#longestWait - now;
    if (party.seats.length === FULL || wait <= 0) {
      void this.#depart(party);
    } else if (!party.timer) {
      this.#forming.set(lane, party);
      party.timer = setTimeout(() => void this.#depart(party), wait);
    }
  }

  async #depart(party: Party): Promise<void> {
    const { lane, seats } = party;
    clearTimeout(party.timer);
    this.#forming.delete(lane);
    party.since = performance.now();
    this.#markIfOverdue(this.#ahead.get(lane), party.since);
    this.#ahead.set(lane, party);
    const lone = seats.length === 1 ? seats[0]?.call.alone() : undefined;
    const replies = lone ? await lone.then(noReplies, noReplies) : await this.#fly(seats);
    party.hasLanded = true;
    if (seats[0]?.call.experiment !== seats.at(-1)?.call.experiment) {
      // The server puts off a slow experiment's calls among others, so this time is not one experiment's.
      this.#usualFlight += (Math.min(performance.now() - party.since, this.#mostWait) - this.#usualFlight) / 4;
    }
    this.#overdue.delete(party);
    // The lane is held until the callers have gone on, so that their next calls can leave together.
    if (lone && !this.#forming.has(lane)) this.#release(party);
    else afterCallers(this.#release.bind(this, party));
    for (const [place, seat] of seats.entries()) seat.settle(lone ?? replies[place]?.reply);
  }

  /** It ends with the earliest of the callers' deadlines. After any failure, each goes on alone and finds its own. */
  async #fly(seats: Seat[]): Promise<JoinedReply[]> {
    const writer = new BinaryWriter();
    for (const { call } of seats) {
      writer.tag(CALLS_FIELD, WireType.LengthDelimited).fork();
      writer.tag(JoinedCallSchema.field[call.method].number, WireType.LengthDelimited).bytes(call.body).join();
    }
    try {
      const until = Math.min(...seats.map(({ call }) => call.until));
      const response = await this.#send(writer.finish(), until - performance.now());
      if (!response) this.#refusedUntil = performance.now() + REFUSED_MS;
      return response?.replies ?? [];
    } catch {
      return [];
    }
  }

  #release(party: Party): void {
    if (this.#ahead.get(party.lane) !== party) return;
    this.#ahead.delete(party.lane);
    const waiting = this.#forming.get(party.lane);
    if (waiting) void this.#depart(waiting);
  }

  /** A timer may end a little early. */
  #markIfOverdue(party: Party | undefined, now: number): void {
    if (!party || party.hasLanded || now - party.since < 0.9 * this.#longestWait) return;
    for (const { call } of party.seats) party.slow.add(call.experiment);
    this.#overdue.add(party);
  }
}

function noReplies(): JoinedReply[] {
  return [];
}

/** A call that went alone gives a whole message, and that has a type's name. */
function isJoined(reply: unknown): reply is JoinedReply["reply"] {
  return !("$typeName" in (reply as object));
}
