// Laying queued rewards out as tables, so that the metrics of one event reach the server in one batch.
// Its rules are those of the Python SDK.

import type { Values } from "./batches.js";

/** A unit's values of different metrics are one event if their times are this close. It has the earliest of them. */
const TOGETHER_MS = 10;

export interface Reward {
  unit: string;
  value: number;
  time: Date;
  metric?: string;
  /** Whether its unit's exposure should have reached the server by now. */
  exposed?: boolean;
}

/** One event. The rows of a table all have the same metrics. */
export interface Row {
  unit: string;
  values: Values;
  time: Date;
  exposed: boolean;
}

/** Each reward is in one table, and a unit's values of a metric keep their order. */
export function tables(rewards: Reward[]): Row[][] {
  const metrics = [...new Set(rewards.map(({ metric }) => metric))];
  const shapeOf = (own: Reward[]) => metrics.map((name) => Number(own.some(({ metric }) => metric === name))).join("");
  const joined = new Map<string, Reward[][][]>();
  const apart: Reward[][] = [];
  for (const own of grouped(rewards, ({ unit }) => unit)) {
    const events = eventsOf(grouped(own, ({ metric }) => metric));
    if (events) append(joined, shapeOf(own), events);
    else apart.push(own);
  }
  // Each table is a call, so the rare sets of metrics get none of their own.
  const common = [...joined.values()].sort((one, other) => other.length - one.length);
  const singles = [...apart.flat(), ...common.splice(metrics.length).flat(3)];
  return [
    ...common.map((units) => units.flat().map(rowOf)),
    ...grouped(singles, ({ metric }) => metric).map((column) => column.map((reward) => rowOf([reward]))),
  ];
}

/** A unit's columns side by side, if it has several and they pair up place by place. */
function eventsOf(columns: Reward[][]): Reward[][] | undefined {
  const [first, second] = columns;
  if (!first || !second || columns.some(({ length }) => length !== first.length)) return undefined;
  const events = first.map((_, place) => columns.flatMap((column) => column[place] ?? []));
  const spans = events.map(timesOf).map((times) => Math.max(...times) - Math.min(...times));
  return spans.every((span) => span <= TOGETHER_MS) ? events : undefined;
}

function rowOf(event: Reward[]): Row {
  const { unit, exposed = false } = event[0] as Reward;
  const values = new Map(event.map(({ metric, value }) => [metric, value]));
  return { unit, exposed, values, time: new Date(Math.min(...timesOf(event))) };
}

function timesOf(event: Reward[]): number[] {
  return event.map(({ time }) => time.getTime());
}

function grouped(rewards: Reward[], keyOf: (reward: Reward) => unknown): Reward[][] {
  const groups = new Map<unknown, Reward[]>();
  for (const reward of rewards) append(groups, keyOf(reward), reward);
  return [...groups.values()];
}

function append<K, T>(groups: Map<K, T[]>, key: K, item: T): void {
  const group = groups.get(key);
  if (group) group.push(item);
  else groups.set(key, [item]);
}
