// Concurrent `next` and `report` calls leave together. A call that finds its lane free leaves at once.

import { type Doubt, Flight, type Joinable, type Outcome } from "./flights.js";
import type { JoinCallsResponse } from "./gen/stoprule/v1/joining_pb.js";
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

export type JoinableCall<R> = Joinable & {
  /** By when the joined attempt must have ended. */
  until: number;
  /** Send it by itself, with all its retries. */
  alone(firstAttempt?: Doubt["firstAttempt"]): Promise<R>;
};

interface Seat {
  call: JoinableCall<unknown>;
  settle(outcome: Outcome | { reply: Promise<unknown> }): void;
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

/** It says "blocked" if a gateway would not pass the request on, and "unknown" if the server lacks the method. */
type Send = (flight: Flight, milliseconds: number) => Promise<JoinCallsResponse | "blocked" | "unknown">;

/** All experiments share one lane, but a slow one has a lane of its own. */
export class Joiner {
  readonly #send: Send;
  readonly #mostWait: number;
  #usualFlight = 0;
  readonly #forming = new Map<string, Party>();
  /** The party that left each lane last, while it holds the lane. */
  readonly #ahead = new Map<string, Party>();
  readonly #overdue = new Set<Pick<Party, "slow">>();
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
      const outcome = await new Promise<Parameters<Seat["settle"]>[0]>((settle) => {
        this.#board({ call, settle }, apart);
      });
      if (!outcome) continue;
      if (outcome instanceof Error) throw outcome;
      if ("reply" in outcome) return outcome.reply as R;
      const mark = { slow: new Set(outcome.isSlow ? [call.request.name] : []) };
      this.#overdue.add(mark);
      return call.alone(outcome.firstAttempt).finally(() => this.#overdue.delete(mark));
    }
    return call.alone();
  }

  #board(seat: Seat, apart: boolean): void {
    const [name, now] = [seat.call.request.name, performance.now()];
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
    const outcomes = lone ? await lone.then(noOutcomes, noOutcomes) : await this.#fly(seats.map(({ call }) => call));
    party.hasLanded = true;
    if (seats[0]?.call.request.name !== seats.at(-1)?.call.request.name) {
      // The server puts off a slow experiment's calls among others, so this time is not one experiment's.
      this.#usualFlight += (Math.min(performance.now() - party.since, this.#mostWait) - this.#usualFlight) / 4;
    }
    this.#overdue.delete(party);
    // The lane is held until the callers have gone on, so that their next calls can leave together.
    if (lone && !this.#forming.has(lane)) this.#release(party);
    else afterCallers(this.#release.bind(this, party));
    for (const [place, seat] of seats.entries()) seat.settle(lone ? { reply: lone } : outcomes[place]);
  }

  /** It ends with the earliest of the callers' deadlines. After any failure, each goes on alone and finds its own. */
  async #fly(calls: JoinableCall<unknown>[]): Promise<Outcome[]> {
    const flight = new Flight(calls);
    try {
      const response = await this.#send(flight, Math.min(...calls.map(({ until }) => until)) - performance.now());
      if (typeof response !== "string") return flight.outcomes(response);
      this.#refusedUntil = performance.now() + REFUSED_MS;
      return response === "unknown" ? [] : flight.outcomes();
    } catch {
      return flight.outcomes();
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
    for (const { call } of party.seats) party.slow.add(call.request.name);
    this.#overdue.add(party);
  }
}

function noOutcomes(): Outcome[] {
  return [];
}
