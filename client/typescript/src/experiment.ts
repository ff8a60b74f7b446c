import { timestampFromDate } from "@bufbuild/protobuf/wkt";

import { Assigner, type LocalOptions } from "./assigner.js";
import { covariateColumn, parts } from "./batches.js";
import { invalid, StopruleError } from "./errors.js";
import type { Experiment as Description } from "./gen/stoprule/v1/experiment_pb.js";
import type { Settings } from "./gen/stoprule/v1/settings_pb.js";
import { checkCovariate, checkNumber, checkPullId, checkTime, checkUnit, micros } from "./inputs.js";
import type { PullId, Unit } from "./inputs.js";
import { type Fate, fateOf, type Pull, pullOf, pullsOf, type Result, type Status } from "./replies.js";
import { sleep } from "./runtime.js";
import type { Method, ReplyJson, RequestJson, Target, Transport } from "./transport.js";

const [FIRST_POLL_MS, LONGEST_POLL_MS] = [50, 2000];
const MAX_BATCH = 100_000;

interface Asker {
  /** It has one pull: asking again gives the same id and arm. */
  unit?: Unit;
  /** A number that was known before the arm was drawn, and helps to predict the reward. */
  covariate?: number;
}

/** A reward, of a pull or of a unit. */
export type Report = ({ id: PullId; unit?: never } | { unit: Unit; id?: never }) & {
  reward: number | boolean;
  /** When it happened. With this, a reward from after the window is late even within the grace period. */
  eventTime?: Date;
};

/** One experiment, from `Client.create` or `Client.experiment`. It never reaches a later one of the same name. */
export class Experiment {
  readonly name: string;
  readonly uid: string;
  /** @internal */
  readonly settings: Settings;
  readonly #transport: Transport;
  readonly #target: Target;

  /** @internal */
  constructor(transport: Transport, description: Description | undefined) {
    if (!description?.settings) throw new StopruleError("internal", "the server's reply holds no experiment");
    ({ name: this.name, uid: this.uid, settings: this.settings } = description);
    this.#transport = transport;
    this.#target = { name: this.name, uid: this.uid };
  }

  /** Ask which arm to serve, at the moment that it is seen. */
  async next(asker: Asker = {}): Promise<Pull> {
    return pullOf(await this.#transport.call("next", { ...this.#target, ...checkAsker(asker) }));
  }

  /** A pull for each unit, or that many. Those that could not be issued have the fallback arm and no id. */
  async nextBatch(wanted: number | readonly Asker[]): Promise<Pull[]> {
    if (typeof wanted === "number" && !(Number.isInteger(wanted) && wanted >= 0 && wanted <= MAX_BATCH)) {
      throw invalid("count", `must be a whole number from 0 to ${MAX_BATCH}, not ${wanted}`);
    }
    const askers = (typeof wanted === "number" ? Array<Asker>(wanted).fill({}) : wanted).map(checkAsker);
    checkAlike(askers, "units", "give a unit for every item, or for none");
    const pulls: Pull[][] = [];
    for (const part of parts(askers, ({ unit }) => unit ?? "")) {
      const units = part.map(({ unit }) => unit);
      const which = units[0] === undefined ? { count: part.length } : { units: units as string[] };
      const covariates = covariateColumn(part.map(({ covariate }) => covariate));
      pulls.push(pullsOf(await this.#transport.call("nextBatch", { ...this.#target, ...which, covariates }), units));
    }
    return pulls.flat();
  }

  /**
   * Give a reward, or with `metric` a value of that further metric. It is durable once this resolves.
   *
   * It fails with "not_found" for a pull or unit that the experiment does not have, with "already_exists" if the pull
   * has another reward, and with "invalid_argument" if the reward model does not admit the value.
   */
  async report(report: Report & { metric?: string }): Promise<Fate> {
    const { eventTime, ...fields } = checkReport(report);
    const request = { ...fields, metric: report.metric, eventTime: eventTime && timestampFromDate(eventTime) };
    return fateOf((await this.#transport.call("report", { ...this.#target, ...request })).fate);
  }

  /** Give many rewards, and get the fate of each. An item of the wrong type throws before anything is sent. */
  async reportBatch(reports: readonly Report[], { metric }: { metric?: string } = {}): Promise<Fate[]> {
    const checked = reports.map(checkReport);
    checkAlike(checked, "reports", "must all have an id, or all a unit");
    if (reports.some((report) => "metric" in report && report.metric !== metric)) {
      throw invalid("metric", "is one for the whole batch, given in the second argument");
    }
    const fates: Fate[][] = [];
    for (const part of parts(checked, ({ unit }) => unit ?? "")) {
      const reply = await this.#transport.call("reportBatch", {
        ...this.#target,
        metric,
        pullIds: part.flatMap(({ pullId }) => pullId ?? []),
        units: part.flatMap(({ unit }) => unit ?? []),
        rewards: part.map(({ reward }) => reward),
        eventTimeMicros: part.map(({ eventTime }) => (eventTime ? micros(eventTime) : 0n)),
      });
      fates.push(reply.fates.map(fateOf));
    }
    return fates.flat();
  }

  /** Say that two ids are one unit, as after a login. "conflict" means that each had a pull; they are joined anyway. */
  async alias(unit: Unit, other: Unit): Promise<Fate> {
    const request = { ...this.#target, units: [checkUnit(unit)], others: [checkUnit(other, "other")] };
    return fateOf((await this.#transport.call("aliasUnits", request)).fates[0]);
  }

  /** Where it stands. Look as often as you like. */
  async status(): Promise<Status> {
    return (await this.call("getExperiment", {})).experiment ?? {};
  }

  /** Its result, once it has one. It polls, at most two seconds apart. */
  async wait({ timeoutMs = Infinity }: { timeoutMs?: number } = {}): Promise<Result> {
    const deadline = performance.now() + timeoutMs;
    for (let pause = FIRST_POLL_MS; ; pause = Math.min(LONGEST_POLL_MS, 1.5 * pause)) {
      const { result } = await this.status();
      if (result) return result;
      const left = deadline - performance.now();
      if (!(left > 0)) throw new StopruleError("deadline_exceeded", `there was no result within ${timeoutMs} ms`);
      await sleep(Math.min(pause, left));
    }
  }

  /** An assigner that makes no call for each unit. The experiment needs a `lease`. Keep it for the process's life. */
  local(options: LocalOptions = {}): Promise<Assigner> {
    return Assigner.start(this.#transport, this.#target, this.settings, options);
  }

  /** Any unary method on this experiment, such as "retireArm", with its request and reply in JSON form. */
  call<M extends Method>(method: M, request: Omit<RequestJson<M>, keyof Target>): Promise<ReplyJson<M>> {
    return this.#transport.callInJson(method, { ...request, ...this.#target });
  }
}

function checkAsker(asker: unknown): { unit?: string; covariate?: number } {
  // `next("ann")` or `next({ unit: user.id })` with no id would otherwise draw a new arm on every visit.
  if (typeof asker !== "object" || !asker) throw invalid("unit", "must be given as { unit }");
  const { unit, covariate } = asker as Asker;
  return { unit: "unit" in asker ? checkUnit(unit) : undefined, covariate: checkCovariate(covariate) };
}

function checkReport({ id, unit, reward, eventTime }: Report) {
  if ((id === undefined) === (unit === undefined)) throw invalid("id", "give either a pull's id or a unit");
  return {
    pullId: id === undefined ? undefined : checkPullId(id),
    unit: unit === undefined ? undefined : checkUnit(unit),
    reward: checkNumber("reward", reward),
    eventTime: eventTime === undefined ? undefined : checkTime(eventTime),
  };
}

function checkAlike(items: { unit?: string }[], field: string, problem: string): void {
  if (new Set(items.map(({ unit }) => unit === undefined)).size > 1) throw invalid(field, problem);
}
