// The bounded queue of exposures, aliases and rewards that await the server.

import { covariateColumn, parts, valueColumns } from "./batches.js";
import { invalid } from "./errors.js";
import { Fate } from "./gen/stoprule/v1/pulls_pb.js";
import { micros } from "./inputs.js";
import { type Reward, tables } from "./reward-tables.js";
import { segmentColumns, textOf, type Texts } from "./segments.js";
import type { Entry } from "./sticky-store.js";
import { requestId } from "./request-ids.js";
import type { Request, Target, Transport } from "./transport.js";

export const DEFAULT_QUEUE = 100_000;

export interface Exposure extends Entry {
  unit: string;
  covariate?: number;
  segments?: Texts;
}

/** What has become of an assigner's exposures, aliases and rewards. */
export interface Deliveries {
  /** Not yet acknowledged by the server. */
  queued: number;
  sent: number;
  /** Sent, and found unknown or invalid: a reward from before its exposure, say. */
  rejected: number;
  /** New units that got the fallback because the queue was half full. */
  turnedAway: number;
  droppedExposures: number;
  droppedAliases: number;
  /** Each may have left its unit to count as `missing`. */
  droppedRewards: number;
}

interface Batch {
  size: number;
  /** How many queued items each of its units stands for. */
  width: number;
  loss: Extract<keyof Deliveries, `dropped${string}`>;
  send(signal?: AbortSignal): Promise<{ fates: Fate[] }>;
}

/** A batch keeps its request id until it is acknowledged, so it counts once whoever sends it. */
export class Outbox {
  readonly counts: Deliveries = {
    ...{ queued: 0, sent: 0, rejected: 0, turnedAway: 0 },
    ...{ droppedExposures: 0, droppedAliases: 0, droppedRewards: 0 },
  };
  #exposures: Exposure[] = [];
  #aliases: [string, string][] = [];
  #rewards: Reward[] = [];
  #batches: Batch[] = [];

  constructor(
    private readonly transport: Transport,
    private readonly target: Target,
    private readonly capacity: number,
    private readonly rejections = [Fate.UNKNOWN, Fate.INVALID],
  ) {}

  /** The other half is kept for rewards: a unit left out biases nothing, but a lost reward is a false zero. */
  get isCrowded(): boolean {
    return 2 * this.counts.queued >= this.capacity;
  }

  /** Never refused, as the unit has its arm by now. */
  addExposure(exposure: Exposure): void {
    this.#exposures.push(exposure);
    this.counts.queued++;
  }

  addAlias(unit: string, other: string): void {
    if (this.#takeRoom("droppedAliases", "aliases are dropped and rewards may miss their pulls")) {
      this.#aliases.push([unit, other]);
    }
  }

  addReward(reward: Reward): boolean {
    const fits = this.#takeRoom("droppedRewards", "rewards are dropped and their units may count as missing");
    if (fits) this.#rewards.push(reward);
    return fits;
  }

  turnAway(): void {
    this.counts.turnedAway++;
    this.#warn("the queue is half full, so new units get the fallback");
  }

  /** Deliver all that is queued now. If it throws, what was not sent stays queued. */
  async send(signal?: AbortSignal): Promise<void> {
    // Older batches go first, so that an outage does not pile up small ones.
    for (const seals of [false, true]) {
      if (seals) this.#seal();
      for (const batch of [...this.#batches]) {
        if (this.#batches.includes(batch)) this.#acknowledge(batch, (await batch.send(signal)).fates);
      }
    }
  }

  /** Give up on whatever is still queued. */
  abandon(): void {
    this.#seal();
    for (const { loss, size } of this.#batches.splice(0)) this.counts[loss] += size;
    if (this.counts.queued) this.#warn("queued exposures and rewards were dropped unsent", this.counts.queued);
    this.counts.queued = 0;
  }

  #takeRoom(loss: Batch["loss"], consequence: string): boolean {
    const fits = this.counts.queued < this.capacity;
    this.counts[fits ? "queued" : loss]++;
    if (!fits) this.#warn(`the queue is full, so ${consequence}`);
    return fits;
  }

  #seal(): void {
    for (const part of parts(this.#exposures.splice(0), textOf)) {
      this.#addBatch("exposeUnits", "droppedExposures", {
        units: part.map(({ unit }) => unit),
        versions: part.map(({ version }) => version),
        armIndexes: part.map(({ arm }) => arm),
        timeMicros: part.map(({ time }) => micros(time)),
        covariates: covariateColumn(part.map(({ covariate }) => covariate)),
        segments: segmentColumns(part.map(({ segments }) => segments)),
      });
    }
    for (const part of parts(this.#aliases.splice(0), (pair) => pair.join(""))) {
      const [units, others] = [part.map(([unit]) => unit), part.map(([, other]) => other)];
      this.#addBatch("aliasUnits", "droppedAliases", { units, others });
    }
    for (const table of tables(this.#rewards.splice(0))) {
      const width = table[0]?.values.size;
      for (const part of parts(table, ({ unit }) => unit, width)) {
        const columns = {
          units: part.map(({ unit }) => unit),
          exposed: part.some(({ exposed }) => exposed) ? part.map(({ exposed }) => exposed) : [],
          ...valueColumns(part.map(({ values }) => values)),
          eventTimeMicros: part.map(({ time }) => micros(time)),
        };
        this.#addBatch("reportBatch", "droppedRewards", columns, width);
      }
    }
  }

  #addBatch<M extends "exposeUnits" | "aliasUnits" | "reportBatch">(
    method: M,
    loss: Batch["loss"],
    columns: Request<M> & { units: string[] },
    width = 1,
  ): void {
    const request = { ...columns, ...this.target, requestId: requestId() };
    const send = (signal?: AbortSignal) => this.transport.call(method, request, signal);
    this.#batches.push({ size: columns.units.length * width, width, loss, send });
  }

  #acknowledge(batch: Batch, fates: Fate[]): void {
    if (this.#batches[0] !== batch) return; // Another sender got there first.
    this.#batches.shift();
    const rejected = fates.filter((fate) => this.rejections.includes(fate)).length * batch.width;
    this.counts.queued -= batch.size;
    this.counts.sent += batch.size;
    this.counts.rejected += rejected;
    if (rejected) this.#warn("the server rejected exposures or rewards as unknown or invalid", rejected);
  }

  #warn(problem: string, count?: number): void {
    this.transport.warn(this.target.name, problem, count);
  }
}

export function checkCapacity(maxQueue: number): void {
  if (!Number.isInteger(maxQueue) || maxQueue < 2) throw invalid("maxQueue", "must be a whole number of 2 or more");
}
