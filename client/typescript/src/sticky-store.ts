// Where a unit's first assignment is remembered. Keys and values are those of the Python SDK, so both can share a store.

import { invalid } from "./errors.js";

/** Text by key. Processes that serve the same units must share theirs. */
export interface StickyStore {
  get(key: string): string | null | undefined | Promise<string | null | undefined>;
  /** Atomically store the value unless the key has one, and give the one that stands. */
  setDefault(key: string, value: string): string | Promise<string>;
}

export class MemoryStore extends Map<string, string> implements StickyStore {
  setDefault(key: string, value: string): string {
    if (!this.has(key)) this.set(key, value);
    return this.get(key) ?? value;
  }
}

/** A unit's first assignment. */
export interface Entry {
  /** 0 if it got the fallback, and so is never enrolled. */
  version: bigint;
  arm: number;
  time: Date;
}

export function checkStore(store: Partial<StickyStore>): void {
  if (typeof store.get !== "function" || typeof store.setDefault !== "function") {
    throw invalid("store", "must have the methods get and setDefault");
  }
}

/** The time is in nanoseconds. Its last digits are random, to tell apart callers that race to enrol one unit. */
export function entryText(version: bigint, arm: number): string {
  return `${version}:${arm}:${BigInt(Date.now()) * 1_000_000n + BigInt(Math.floor(Math.random() * 1e6))}`;
}

export function parseEntry(text: unknown): Entry {
  const [, version, arm, nanoseconds] = (typeof text === "string" && /^(\d+):(\d+):(\d+)$/.exec(text)) || [];
  if (!version || !arm || !nanoseconds) throw invalid("store", "must give back the text that was stored");
  return { version: BigInt(version), arm: Number(arm), time: new Date(Number(BigInt(nanoseconds) / 1_000_000n)) };
}
