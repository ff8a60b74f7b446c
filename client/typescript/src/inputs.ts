// Checks of what callers pass. Plain JavaScript has no types to stop a mistake, and protobuf would coerce some.

import { invalid } from "./errors.js";
import { Combine, type Settings } from "./gen/stoprule/v1/settings_pb.js";

/** Whoever is randomised. A whole number stands for its text, so 7 and "7" are one unit. */
export type Unit = string | number | bigint;
/** A pull's id. The SDK gives it as text, since an old experiment's ids are too large for a number. */
export type PullId = string | number | bigint;

const LONGEST_UNIT = 256;
/** What a program prints for a missing id. Everyone who has no id would share it. */
const PLACEHOLDERS = new Set(["none", "null", "undefined", "nan", "[object object]"]);
const LARGEST_NUMBER = 1e100;
const EARLIEST = Date.UTC(1970, 0, 2);
const LATEST = Date.UTC(2200, 0, 1);

export function checkUnit(unit: unknown, field = "unit"): string {
  const text = checkAnyId(unit, field);
  if (PLACEHOLDERS.has(text.trim().toLowerCase())) {
    throw invalid(field, `is ${shown(text)}, which stands for a missing id; give the user's own id`);
  }
  return text;
}

export function checkAnyId(unit: unknown, field = "unit"): string {
  const text = typeof unit === "bigint" || Number.isSafeInteger(unit) ? String(unit) : unit;
  if (typeof text !== "string" || !text) {
    throw invalid(field, `must be text that is not empty, or a safe integer, not ${shown(unit)}`);
  }
  if (text.length > LONGEST_UNIT && Array.from(text).length > LONGEST_UNIT) {
    throw invalid(field, `may have at most ${LONGEST_UNIT} characters`);
  }
  // With the flag u, only a lone surrogate is in that class. UTF-8 would make all such units one.
  if (/[\0\p{Surrogate}]/u.test(text)) throw invalid(field, "must not hold a NUL or a lone surrogate");
  return text;
}

export function checkPullId(id: unknown): bigint {
  const isExact = typeof id === "string" || typeof id === "bigint" || Number.isSafeInteger(id);
  if (isExact && /^\d{1,19}$/.test(String(id)) && BigInt(String(id)) < 2n ** 63n) return BigInt(String(id));
  throw invalid("id", `must be a pull's id exactly as it was given, not ${shown(id)}`);
}

export function checkNumber(field: string, value: unknown): number {
  const number = typeof value === "boolean" ? Number(value) : value;
  if (typeof number === "number" && Math.abs(number) <= LARGEST_NUMBER) return number;
  throw invalid(field, `must be a finite number, not ${shown(value)}`);
}

export function checkCovariate(value: unknown): number | undefined {
  return value === undefined || value === null ? undefined : checkNumber("covariate", value);
}

export function checkTime(time: unknown): Date {
  if (time instanceof Date && EARLIEST <= time.getTime() && time.getTime() <= LATEST) return time;
  throw invalid("eventTime", `must be a Date between 1970 and 2200, not ${shown(time)}`);
}

export function micros(time: Date): bigint {
  return BigInt(time.getTime()) * 1000n;
}

/** The settings of the main reward, or of a further metric. */
export function trackOf(settings: Settings, metric: string | undefined): Pick<Settings, "reward" | "combine"> {
  const track = metric === undefined ? settings : Object.hasOwn(settings.metrics, metric) && settings.metrics[metric];
  if (!track) throw invalid("metric", `the experiment has no metric ${shown(metric)}`);
  return track;
}

/** Refuse now what the server would refuse later, when the caller has gone. */
export function checkReward(settings: Settings, metric: string | undefined, value: unknown): number {
  const number = checkNumber("reward", value);
  const { reward, combine } = trackOf(settings, metric);
  if (reward?.kind.case === "ratio") {
    const { numerator, denominator } = reward.kind.value;
    throw invalid("metric", `that is a Ratio, so report ${shown(numerator)} and ${shown(denominator)} instead`);
  }
  if (reward?.kind.case === "binary" && number !== 0 && number !== 1) {
    throw invalid("reward", `must be 0 or 1, not ${number}`);
  }
  if (reward?.kind.case === "bounded") {
    const { low, high, clip } = reward.kind.value;
    if (!clip && combine !== Combine.SUM && (number < low || number > high)) {
      throw invalid("reward", `must be between ${low} and ${high}, not ${number}`);
    }
  }
  return number;
}

function shown(value: unknown): string {
  return (typeof value === "string" ? JSON.stringify(value) : String(value)).slice(0, 100);
}
