// An OpenFeature provider. It needs @openfeature/server-sdk, so the main entry does not import it.

import {
  type EvaluationContext,
  FlagNotFoundError,
  GeneralError,
  InvalidContextError,
  OpenFeatureEventEmitter,
  type Provider,
  ProviderEvents,
  type ResolutionDetails,
  TargetingKeyMissingError,
  type TrackingEventDetails,
  TypeMismatchError,
} from "@openfeature/server-sdk";

import type { Client } from "./client.js";
import { hasCode, invalid, messageOf } from "./errors.js";
import { Flag, isAbsence } from "./flag.js";
import { checkCovariate, checkNumber, checkUnit } from "./inputs.js";
import { checkCapacity, DEFAULT_QUEUE } from "./outbox.js";
import { closeAtExit } from "./runtime.js";
import { checkStore, MemoryStore, type StickyStore } from "./sticky-store.js";

/** An experiment, for its main reward, or one of its further metrics. */
export type Recipient = string | { experiment: string; metric: string };

export interface ProviderOptions {
  /** What each tracked event rewards. One that is not listed rewards the experiment of its own name. */
  events?: Record<string, readonly Recipient[]>;
  /** For experiments with a lease, which are assigned locally. For any other, an evaluation is a call. */
  store?: StickyStore;
  /** The most events that may await the server, for each experiment. The default is 100,000. */
  maxQueue?: number;
}

/**
 * A string flag is an experiment, the targeting key is the unit, and the context's `covariate` is its covariate.
 * The context's attributes that the experiment declares in `segments` are its segments.
 *
 * A tracked event is a reward: its value, or 1. The provider is stale while its calls cannot reach the server.
 */
export class StopruleProvider implements Provider {
  readonly metadata = { name: "stoprule" };
  readonly runsOn = "server";
  readonly events = new OpenFeatureEventEmitter();
  readonly #client: Client;
  readonly #recipients: Map<string, readonly Recipient[]>;
  readonly #store: StickyStore;
  readonly #maxQueue: number;
  readonly #flags = new Map<string, Flag>();
  readonly #closer = { close: () => this.onClose() };
  #forgetExit: (() => void) | undefined;
  #closing: Promise<unknown> = Promise.resolve();
  #isStale = false;

  constructor(client: Client, options: ProviderOptions = {}) {
    const { events = {}, store = new MemoryStore(), maxQueue = DEFAULT_QUEUE } = options;
    if (!Object.values(events).every(Array.isArray)) throw invalid("events", "must give a list for each event");
    checkStore(store);
    checkCapacity(maxQueue);
    this.#client = client;
    this.#recipients = new Map(Object.entries(events));
    this.#store = store;
    this.#maxQueue = maxQueue;
  }

  async resolveStringEvaluation(
    name: string,
    _: string,
    context: EvaluationContext,
  ): Promise<ResolutionDetails<string>> {
    if ((context.targetingKey ?? "") === "") throw new TargetingKeyMissingError("the targeting key must name the unit");
    let unit: string, covariate: number | undefined;
    try {
      [unit, covariate] = [checkUnit(context.targetingKey, "targetingKey"), checkCovariate(context.covariate)];
    } catch (error) {
      throw new InvalidContextError(messageOf(error));
    }
    const { arm, reason } = await this.#flag(name).resolve(unit, covariate, context).catch(translate);
    return { value: arm, variant: arm, reason };
  }

  resolveBooleanEvaluation(name: string): Promise<never> {
    return this.#refuse(name);
  }

  resolveNumberEvaluation(name: string): Promise<never> {
    return this.#refuse(name);
  }

  resolveObjectEvaluation(name: string): Promise<never> {
    return this.#refuse(name);
  }

  /** It never waits or throws. The reward carries the time of this call, and one that is refused or lost is logged. */
  track(event: string, context: EvaluationContext, details?: TrackingEventDetails): void {
    const listed = this.#recipients.get(event);
    if (!listed && (context.targetingKey ?? "") === "") return; // It is most likely for no experiment.
    for (const recipient of listed ?? [event]) {
      const { experiment, metric } =
        typeof recipient === "string" ? { experiment: recipient, metric: undefined } : recipient;
      try {
        const [unit, value] = [
          checkUnit(context.targetingKey, "targetingKey"),
          checkNumber("value", details?.value ?? 1),
        ];
        this.#flag(experiment).track({ unit, value, time: new Date(), metric });
      } catch (error) {
        this.#client.transport.warn(experiment, "an event was refused", error);
      }
    }
  }

  /** Send what is queued. The client stays open. */
  async onClose(): Promise<void> {
    const flags = [...this.#flags.values()];
    this.#flags.clear();
    await (this.#closing = Promise.all([this.#closing, ...flags.map((flag) => flag.close())]));
    if (this.#flags.size) return;
    this.#client.transport.dependants.delete(this.#closer);
    this.#forgetExit?.();
  }

  async #refuse(name: string): Promise<never> {
    await this.#flag(name).check().catch(translate);
    throw new TypeMismatchError("an experiment is a string flag, whose value is an arm's name");
  }

  #flag(name: string): Flag {
    const known = this.#flags.get(name);
    if (known) return known;
    const flag: Flag = new Flag(this.#client, name, {
      store: this.#store,
      maxQueue: this.#maxQueue,
      onCall: this.#follow.bind(this),
      onAbsent: () => this.#flags.get(name) === flag && this.#flags.delete(name),
    });
    this.#flags.set(name, flag);
    this.#client.transport.dependants.add(this.#closer);
    this.#forgetExit = closeAtExit(this.#closer);
    return flag;
  }

  #follow(error?: unknown): void {
    const isStale = hasCode(error, "unavailable", "deadline_exceeded");
    if (isStale === this.#isStale) return;
    this.#isStale = isStale;
    this.events.emit(isStale ? ProviderEvents.Stale : ProviderEvents.Ready, isStale ? { message: error.message } : {});
  }
}

function translate(error: unknown): never {
  throw isAbsence(error) ? new FlagNotFoundError(messageOf(error)) : new GeneralError(messageOf(error));
}
