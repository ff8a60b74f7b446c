// The hashes that give a unit its arm and let it into a layer and the traffic.
// Every SDK and the server must agree on them.

import { sha256 } from "@noble/hashes/sha2.js";
import { utf8ToBytes } from "@noble/hashes/utils.js";

export function bucket(salt: string, unit: string): number {
  const digest = sha256(utf8ToBytes(`${salt}:${unit}`));
  return new DataView(digest.buffer, digest.byteOffset).getUint32(0);
}

/** The position of the first bound that is above the unit's bucket. */
export function armIndex(salt: string, unit: string, bounds: readonly bigint[]): number {
  const own = BigInt(bucket(salt, unit));
  return bounds.findIndex((bound) => bound > own);
}

export function enters(salt: string, unit: string, trafficBound: bigint | undefined): boolean {
  return trafficBound === undefined || bucket(`traffic:${salt}`, unit) < trafficBound;
}

export function isInLayer(unit: string, layer: { salt: string; low: bigint; high: bigint } | undefined): boolean {
  if (!layer) return true;
  const own = bucket(layer.salt, unit);
  return layer.low <= own && own < layer.high;
}
