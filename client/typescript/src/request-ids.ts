import { bytesToHex, randomBytes } from "@noble/hashes/utils.js";

/** It starts with the time, because the store inserts ascending keys far faster. */
export function requestId(): string {
  return (BigInt(Date.now()) * 1_000_000n).toString(16).padStart(16, "0") + bytesToHex(randomBytes(12));
}
