// One experiment as the OpenFeature provider uses it: attached at its first use, with a queue for its events.

import type { Assigner } from "./assigner.js";
import type { Client } from "./client.js";
import { hasCode } from "./errors.js";
import type { Experiment } from "./experiment.js";
import { Fate } from "./gen/stoprule/v1/pulls_pb.js";
import { checkReward, trackOf } from "./inputs.js";
import { Outbox } from "./outbox.js";
import type { Reward } from "./reward-tables.js";
import { idle } from "./runtime.js";
import { declaredIn, type Segments } from "./segments.js";
import type { StickyStore } from "./sticky-store.js";

const RETRY_MS = 1000;

export type Reason = "SPLIT" | "STATIC" | "TARGETING_MATCH" | "DEFAULT";

/** An experiment with a lease has an assigner, which queues its rewards. Any other has an outbox. */
type Source = { experiment: Experiment } & ({ local: Assigner; outbox?: never } | { outbox: Outbox; local?: never });

export interface FlagOptions {
  store: StickyStore;
  maxQueue: number;
  /** It hears of each call to the server, with its error if it failed. */
  onCall: (error?: unknown) => void;
  /** It hears that there is no such experiment, and that nothing is queued for one. */
  onAbsent: () => void;
}

export class Flag {
  #source: Promise<Source> | undefined;
  /** The events that no source has taken yet. */
  readonly #events: Reward[] = [];
  #isPumping = false;
  #isClosed = false;
  #delivery: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly client: Client,
    private readonly name: string,
    private readonly options: FlagOptions,
  ) {}

  /** It fails with "not_found" if there is no such experiment. */
  async check(): Promise<void> {
    await this.#use(() => Promise.resolve());
  }

  resolve(unit: string, covariate: number | undefined, context: Segments): Promise<{ arm: string; reason: Reason }> {
    return this.#use(async ({ experiment, local }) => {
      const segments = declaredIn(context, experiment.settings.segments);
      if (local) {
        const { arm, enrolled } = await local.assign(unit, { covariate, segments });
        const reason = local.isOverridden(unit) ? "TARGETING_MATCH" : local.hasResult ? "STATIC" : "DEFAULT";
        return { arm, reason: enrolled ? "SPLIT" : reason };
      }
      const { arm, id, wait, result } = await this.#reaching(experiment.next({ unit, covariate, segments }));
      const reason = wait?.reason === "WAIT_REASON_OVERRIDDEN" ? "TARGETING_MATCH" : result ? "STATIC" : "DEFAULT";
      return { arm, reason: id ? "SPLIT" : reason };
    });
  }

  /** It never waits. */
  track(event: Reward): void {
    if (this.#events.length < this.options.maxQueue) this.#events.push(event);
    else this.#warn("the queue is full, so events are dropped and their units may count as missing");
    if (!this.#isPumping) void this.#pump();
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#deliver();
    if (this.#events.length) this.#warn("queued events were dropped unsent", this.#events.splice(0).length);
    await this.#detach(this.#source);
  }

  async #pump(): Promise<void> {
    this.#isPumping = true;
    for (let isDone = false; !this.#isClosed && (!isDone || this.#events.length);) {
      isDone = await this.#deliver();
      if (!isDone) await idle(RETRY_MS);
    }
    this.#isPumping = false;
  }

  /** Whether the events so far need no further try. Deliveries take turns, so that events keep their order. */
  #deliver(): Promise<boolean> {
    const delivery = this.#delivery.then(async () => {
      try {
        if (this.#events.length || this.#source) await this.#use((source) => this.#handOver(source));
      } catch (error) {
        if (isAbsence(error)) return true;
        this.#warn("events could not be sent, and stay queued", error);
        return false;
      }
      return true;
    });
    return (this.#delivery = delivery);
  }

  async #handOver({ experiment, local, outbox }: Source): Promise<void> {
    // What an outage left goes first, so that the outbox has room.
    if (outbox?.counts.queued) await this.#reaching(outbox.send());
    const events = this.#events.slice();
    let taken = 0;
    try {
      for (const { unit, value: given, time, metric } of events) {
        try {
          // On a binary reward, an event with a price is still one conversion.
          const isBinary = trackOf(experiment.settings, metric).reward?.kind.case === "binary";
          const value = checkReward(experiment.settings, metric, isBinary && given > 0 ? 1 : given);
          if (local) await local.report(unit, value, { metric, eventTime: time });
          else outbox.addReward({ unit, value, time, metric });
        } catch (error) {
          if (!hasCode(error, "invalid_argument")) throw error; // The store may recover.
          this.#warn("an event was refused", error);
        }
        taken++;
      }
    } finally {
      this.#events.splice(0, taken);
    }
    if (outbox?.counts.queued) await this.#reaching(outbox.send());
  }

  /** It lets go of a deleted experiment, so that a later one of the same name is found. */
  async #use<T>(action: (source: Source) => Promise<T>, mayRetry = true): Promise<T> {
    const attaching = (this.#source ??= this.#reaching(this.#attach()));
    const source = await attaching.catch((error: unknown) => {
      if (this.#source === attaching) this.#source = undefined;
      if (isAbsence(error) && !this.#source) {
        this.#events.length = 0; // An app tracks many events that are for no experiment.
        this.options.onAbsent();
      }
      throw error;
    });
    try {
      if (!source.local?.deleted || !mayRetry) return await action(source);
    } catch (error) {
      if (!hasCode(error, "not_found") || !mayRetry) throw error;
    }
    await this.#detach(attaching);
    return this.#use(action, false);
  }

  async #attach(): Promise<Source> {
    const experiment = await this.client.experiment(this.name);
    const { store, maxQueue } = this.options;
    if (experiment.settings.lease) {
      const local = await experiment.local({ store, maxQueue });
      local.disown(); // The provider closes it, once it has handed over its events.
      return { experiment, local };
    }
    // A user who was never enrolled may well convert, so an unknown unit is no fault.
    const target = { name: this.name, uid: experiment.uid };
    return { experiment, outbox: new Outbox(this.client.transport, target, maxQueue, [Fate.INVALID]) };
  }

  async #detach(attaching: Promise<Source> | undefined): Promise<void> {
    if (this.#source === attaching) this.#source = undefined;
    const source = await attaching?.catch(() => undefined);
    source?.outbox?.abandon();
    await source?.local?.close();
  }

  async #reaching<T>(call: Promise<T>): Promise<T> {
    try {
      const reply = await call;
      this.options.onCall();
      return reply;
    } catch (error) {
      this.options.onCall(error);
      throw error;
    }
  }

  #warn(problem: string, cause?: unknown): void {
    this.client.transport.warn(this.name, problem, cause);
  }
}

/** Whether no experiment has that name, or none could. */
export function isAbsence(error: unknown): boolean {
  return hasCode(error, "not_found") || (hasCode(error, "invalid_argument") && error.field === "name");
}
