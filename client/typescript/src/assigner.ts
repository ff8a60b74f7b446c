// Local assignment: arms by hash, with no call for each unit. Its rules are those of the Python SDK.

import { durationMs } from "@bufbuild/protobuf/wkt";

import { hasCode, invalid, StopruleError } from "./errors.js";
import type { LeaseWeightsResponse } from "./gen/stoprule/v1/local_pb.js";
import { ResultSchema } from "./gen/stoprule/v1/result_pb.js";
import type { Settings } from "./gen/stoprule/v1/settings_pb.js";
import { armIndex, enters, isInLayer } from "./hash.js";
import { checkSegments, type Segments, type Texts } from "./segments.js";
import { checkCovariate, checkReward, checkTime, checkUnit, type Unit } from "./inputs.js";
import { checkCapacity, DEFAULT_QUEUE, type Deliveries, Outbox } from "./outbox.js";
import { jsonOf, type Result } from "./replies.js";
import { closeAtExit, idle } from "./runtime.js";
import { checkStore, entryText, MemoryStore, parseEntry, type StickyStore } from "./sticky-store.js";
import type { Target, Transport } from "./transport.js";

const [SHORTEST_PAUSE_MS, LONGEST_SEND_PAUSE_MS, LONGEST_RENEWAL_PAUSE_MS] = [10, 1000, 10_000];
/** By this age, any process that is alive and reaches the server has sent an exposure. */
const OVERDUE_MS = 3 * LONGEST_SEND_PAUSE_MS;

export interface LocalOptions {
  /** The arm for units that cannot be enrolled. By default the server picks it: the control, if there is one. */
  fallback?: string;
  /** The default is in memory. It grows with the units, and is lost at a restart. */
  store?: StickyStore;
  /** The most exposures and rewards that may await the server. The default is 100,000. */
  maxQueue?: number;
}

export interface Assignment {
  /** The arm to serve. */
  arm: string;
  /** Whether it is the arm that the unit drew, and not the fallback, an override or the answer. */
  enrolled: boolean;
  /** Whether this call enrolled the unit. */
  isNew: boolean;
}

interface Lease extends LeaseWeightsResponse {
  /** When it was asked for, by both clocks. It cannot have begun sooner. */
  asked: { steady: number; wall: number };
}

/** Assigns units with no call, from `Experiment.local`. It renews its lease and sends its queue in the background. */
export class Assigner {
  readonly #transport: Transport;
  readonly #target: Target;
  readonly #settings: Settings;
  readonly #named: string | undefined;
  readonly #store: StickyStore;
  readonly #outbox: Outbox;
  readonly #windowMs: number;
  readonly #leaseMs: number;
  readonly #stop = new AbortController();
  /** The calls that await the store, and may yet queue something. */
  readonly #busy = new Set<Promise<unknown>>();
  #lease!: Lease;
  #deleted = false;
  #closing: Promise<void> | undefined;
  #forgetExit: (() => void) | undefined;

  private constructor(transport: Transport, target: Target, settings: Settings, options: LocalOptions) {
    const { fallback, store = new MemoryStore(), maxQueue = DEFAULT_QUEUE } = options;
    if (!settings.lease || !settings.window) {
      const problem = `experiment ${JSON.stringify(target.name)} was not created with a \`lease\`; use \`next\``;
      throw new StopruleError("failed_precondition", problem);
    }
    if (fallback !== undefined && !settings.arms.includes(fallback)) {
      throw invalid("fallback", `${JSON.stringify(fallback)} is not one of the arms`);
    }
    checkStore(store);
    checkCapacity(maxQueue);
    this.#transport = transport;
    this.#target = target;
    this.#settings = settings;
    this.#named = fallback;
    this.#store = store;
    this.#outbox = new Outbox(transport, target, maxQueue);
    this.#windowMs = durationMs(settings.window);
    this.#leaseMs = durationMs(settings.lease);
  }

  /** @internal */
  static async start(transport: Transport, target: Target, settings: Settings, options: LocalOptions) {
    const assigner = new Assigner(transport, target, settings, options);
    await assigner.#renew();
    const sendPause = Math.min(LONGEST_SEND_PAUSE_MS, assigner.#leaseMs / 10, assigner.#windowMs / 10);
    // Apart, so that a slow batch cannot let the lease run out.
    void assigner.#repeat(assigner.#renewalPause, (signal) => assigner.#renew(signal));
    void assigner.#repeat(sendPause, (signal) => assigner.#outbox.send(signal));
    transport.dependants.add(assigner);
    assigner.#forgetExit = closeAtExit(assigner);
    return assigner;
  }

  /** The experiment's result, as of the last renewal of the lease. */
  get result(): Result | undefined {
    const result = resultOf(this.#lease);
    return result && jsonOf(ResultSchema, result);
  }

  /** Whether the experiment was found deleted. Every unit then gets the fallback, and the log says so each minute. */
  get deleted(): boolean {
    return this.#deleted;
  }

  get deliveries(): Deliveries {
    return { ...this.#outbox.counts };
  }

  /** @internal */
  get hasResult(): boolean {
    return resultOf(this.#lease) !== undefined;
  }

  /** @internal */
  isOverridden(unit: string): boolean {
    return !this.#isOver && Object.hasOwn(this.#lease.overrides, unit);
  }

  /** Neither its client nor the exit will close it. @internal */
  disown(): void {
    this.#transport.dependants.delete(this);
    this.#forgetExit?.();
  }

  /**
   * The arm to serve. Call it when the unit sees the arm: the first call is its exposure, and its options count.
   *
   * A unit that is new when none can be enrolled gets the fallback, then and later.
   */
  assign(given: Unit, options: { covariate?: number; segments?: Segments } = {}): Promise<Assignment> {
    return this.#use(async () => {
      const [unit, covariate] = [checkUnit(given), checkCovariate(options.covariate)];
      const segments = checkSegments(options.segments, this.#settings.segments);
      if (this.#isOver) return this.#fallback();
      const override = this.isOverridden(unit) ? this.#lease.overrides[unit] : undefined;
      if (override !== undefined) return { arm: override, enrolled: false, isNew: false };
      const stored = await this.#stored(unit);
      if (stored !== undefined) return this.#serve(unit, stored, false);
      if (!this.#admits(unit)) return this.#fallback(); // It is not stored, so that it can enter later.
      const proposed = this.#propose(unit);
      const standing = await this.#store.setDefault(this.#key(unit), proposed);
      return this.#serve(unit, standing, standing === proposed, covariate, segments);
    });
  }

  /**
   * Queue a reward that happened at `eventTime`, or now. With `metric` it is a value of that further metric.
   *
   * It is durable only once sent. False means that it was dropped: the queue is full, or the experiment is deleted.
   */
  report(given: Unit, reward: number | boolean, options: { metric?: string; eventTime?: Date } = {}): Promise<boolean> {
    return this.#use(async () => {
      const { metric, eventTime = new Date() } = options;
      const [unit, time] = [checkUnit(given), new Date(checkTime(eventTime))];
      const value = checkReward(this.#settings, metric, reward);
      const stored = this.#isOver ? undefined : await this.#stored(unit);
      if (this.#deleted) this.#outbox.counts.droppedRewards++;
      if (this.#isOver) return !this.#deleted;
      // A unit that the store does not know may have been enrolled by another process, so its reward is sent.
      const entry = stored === undefined ? undefined : parseEntry(stored);
      if (entry ? !entry.version : this.#outbox.isCrowded && !this.#admits(unit)) return true;
      // A lost exposure is counted, and not sent again: only units that come back could be, and the arm decides who does.
      const exposed =
        entry && entry.version >= this.#lease.firstVersion && Date.now() > entry.time.getTime() + OVERDUE_MS;
      return this.#outbox.addReward({ unit, value, time, metric, exposed });
    });
  }

  /** Say that two ids are one unit, as after a login. A new id that is not assigned yet then keeps the arm. */
  alias(given: Unit, otherGiven: Unit): Promise<void> {
    return this.#use(async () => {
      const [unit, other] = [checkUnit(given), checkUnit(otherGiven, "other")];
      if (this.#isOver) return;
      const [first, second] = await Promise.all([this.#stored(unit), this.#stored(other)]);
      this.#outbox.addAlias(unit, other);
      const [stranger, entry] =
        first === undefined ? [unit, second] : [other, second === undefined ? first : undefined];
      if (!isInLayer(stranger, this.#lease.layer)) return; // Another experiment's assigner may serve that id.
      if (entry !== undefined && parseEntry(entry).version) await this.#store.setDefault(this.#key(stranger), entry);
    });
  }

  /** Send all that is queued and renew the lease, now. If it throws, what was not sent stays queued. */
  async flush(): Promise<void> {
    this.#checkOpen();
    await Promise.allSettled(this.#busy);
    await this.#noticingDeletion(async () => {
      await this.#outbox.send();
      await this.#renew();
    });
  }

  /**
   * Send all that is queued, and stop. What an outage longer than the client's timeout leaves is dropped.
   *
   * Closing the client does this too, and so does a Node process that runs out of work. A signal or `exit()` does not.
   */
  close(): Promise<void> {
    return (this.#closing ??= (async () => {
      this.#stop.abort();
      await Promise.allSettled(this.#busy);
      await this.#tolerating(() => this.#outbox.send());
      this.#outbox.abandon();
      this.disown();
    })());
  }

  get #isOver(): boolean {
    return this.#deleted || this.#lease.shortfall.case === "result";
  }

  get #renewalPause(): number {
    return Math.min(LONGEST_RENEWAL_PAUSE_MS, this.#leaseMs / 4);
  }

  #key(unit: string): string {
    return `stoprule:${this.#target.uid}:${unit}`;
  }

  async #stored(unit: string): Promise<string | undefined> {
    return (await this.#store.get(this.#key(unit))) ?? undefined;
  }

  #admits(unit: string): boolean {
    return isInLayer(unit, this.#lease.layer) && enters(this.#lease.salt, unit, this.#lease.trafficBound);
  }

  /** What to store for a new unit. Whether it is enrolled is settled before its arm is known. */
  #propose(unit: string): string {
    const { version, salt, bounds, duration, asked } = this.#lease;
    // The steady clock may stand still while a function's sandbox is frozen, and the wall clock may be set back.
    const age = Math.max(performance.now() - asked.steady, Date.now() - asked.wall);
    if (version && duration && age < durationMs(duration)) {
      if (!this.#outbox.isCrowded) return entryText(version, armIndex(salt, unit, bounds));
      this.#outbox.turnAway();
    }
    return entryText(0n, 0);
  }

  /** Only the caller whose proposal stands exposes the unit. */
  #serve(unit: string, stored: string, isNew: boolean, covariate?: number, segments?: Texts): Assignment {
    const [entry, lease] = [parseEntry(stored), this.#lease];
    if (!entry.version || entry.version < lease.firstVersion) return this.#fallback();
    if (isNew) this.#outbox.addExposure({ ...entry, unit, covariate, segments });
    const arm = lease.arms[entry.arm];
    // With none, another process has a later lease, with an arm that was just added.
    if (arm === undefined || lease.withdrawnArms.includes(arm)) return this.#fallback();
    // Within its window another arm would taint the unit's reward.
    const leaves = lease.retiredArms.includes(arm) && Date.now() > entry.time.getTime() + this.#windowMs;
    return leaves ? this.#fallback() : { arm, enrolled: true, isNew };
  }

  /** The server's choice is the arm rolled out, else the answer, else the control, else the best so far. */
  #fallback(): Assignment {
    const [lease, named] = [this.#lease, this.#named];
    const isDecided = lease.firstVersion > 0n || resultOf(lease)?.arm !== undefined;
    const arm = named === undefined || isDecided || lease.retiredArms.includes(named) ? lease.fallbackArm : named;
    return { arm, enrolled: false, isNew: false };
  }

  /** A reply that waited out an outage is already old, so it asks again. */
  async #renew(signal?: AbortSignal): Promise<void> {
    for (let round = 0; round < 2; round++) {
      const asked = { steady: performance.now(), wall: Date.now() };
      const lease = { ...(await this.#transport.call("leaseWeights", this.#target, signal)), asked };
      if (supersedes(lease, this.#lease)) this.#lease = lease;
      if (performance.now() < asked.steady + this.#renewalPause) return;
    }
  }

  async #repeat(pause: number, chore: (signal: AbortSignal) => Promise<void>): Promise<void> {
    for (;;) {
      await idle(Math.max(SHORTEST_PAUSE_MS, pause));
      if (this.#closing || this.#deleted) return;
      await this.#tolerating(() => chore(this.#stop.signal), this.#stop.signal);
    }
  }

  /** For calls that have no caller to throw to. What they failed to send stays queued. */
  async #tolerating(work: () => Promise<void>, signal?: AbortSignal): Promise<void> {
    try {
      await this.#noticingDeletion(work);
    } catch (error) {
      if (this.#deleted || signal?.aborted) return;
      this.#transport.warn(this.#target.name, "a call in the background failed", error);
    }
  }

  async #noticingDeletion(work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      if (hasCode(error, "not_found")) {
        this.#deleted = true;
        this.#remind();
        this.#outbox.abandon();
      }
      throw error;
    }
  }

  /** Callers go on being served, so only the log can tell them that nothing counts any more. */
  #remind(): void {
    if (!this.#deleted) return;
    const problem = "it was deleted, so every unit gets the fallback and no reward counts";
    this.#transport.warn(this.#target.name, `${problem}; one that has taken its name needs a new assigner`);
  }

  #checkOpen(): void {
    if (this.#closing) {
      throw new StopruleError("failed_precondition", "this assigner is closed; make a new one with `local()`");
    }
  }

  async #use<T>(work: () => Promise<T>): Promise<T> {
    this.#checkOpen();
    this.#remind();
    const running = work();
    this.#busy.add(running);
    try {
      return await running;
    } finally {
      this.#busy.delete(running);
    }
  }
}

function resultOf({ shortfall, standingResult }: Lease) {
  return shortfall.case === "result" ? shortfall.value : standingResult;
}

/** A flush may renew the lease while the background does, and their replies may cross. */
function supersedes(lease: Lease, held: Lease | undefined): boolean {
  if (!held) return true;
  return !resultOf(lease) === !resultOf(held) ? lease.asked.steady >= held.asked.steady : !resultOf(held);
}
