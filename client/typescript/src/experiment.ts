import { Assigner, type LocalOptions } from "./assigner.js";
import { covariateColumn, parts, valueColumns, type Values } from "./batches.js";
import { invalid, StopruleError } from "./errors.js";
import type { Experiment as Description } from "./gen/stoprule/v1/experiment_pb.js";
import { type Settings, SettingsSchema } from "./gen/stoprule/v1/settings_pb.js";
import { checkCovariate, checkNumber, checkPullId, checkTime, checkUnit, micros } from "./inputs.js";
import type { PullId, Unit } from "./inputs.js";
import { type Change, type Fate, fateOf, type Pull, pullOf, pullsOf, type Result, type Status } from "./replies.js";
import { sleep } from "./runtime.js";
import { checkSegments, segmentColumns, type Segments, textOf, type Texts } from "./segments.js";
import type { Method, ReplyJson, RequestJson, Target, Transport } from "./transport.js";
import { checkKnown } from "./unknown-values.js";

const [FIRST_POLL_MS, LONGEST_POLL_MS] = [50, 2000];
const MAX_BATCH = 100_000;

interface Asker {
  /** It has one pull: asking again gives the same id and arm. */
  unit?: Unit;
  /** A number that was known before the arm was drawn, and helps to predict the reward. */
  covariate?: number;
  /** Its value of each declared attribute. A unit keeps its first. */
  segments?: Segments;
}

type Subject = ({ id: PullId; unit?: never } | { unit: Unit; id?: never }) & {
  /** When it happened. With this, a reward from after the window is late even within the grace period. */
  eventTime?: Date;
};

/** A reward, of a pull or of a unit. */
export type Report = Subject & { reward: number | boolean };

/** An item of a batch. With values of further `metrics`, by name, it needs no `reward`. */
export type BatchReport = Report | (Subject & { reward?: number | boolean; metrics: Record<string, number | boolean> });

/** One experiment, from `Client.create` or `Client.experiment`. It never reaches a later one of the same name. */
export class Experiment {
  readonly name: string;
  /** It is empty under a token with the scope `visit`. */
  readonly uid: string;
  readonly #settings: Settings | StopruleError;
  readonly #transport: Transport;
  readonly #target: Target;

  /** In place of settings that the token may not read, it takes the server's refusal. @internal */
  constructor(transport: Transport, { name, uid }: Target, settings: Settings | StopruleError) {
    ({ name: this.name, uid: this.uid } = this.#target = { name, uid });
    this.#transport = transport;
    this.#settings = settings;
  }

  /** @internal */
  static described(transport: Transport, description: Description | undefined): Experiment {
    if (!description?.settings) throw new StopruleError("internal", "the server's reply holds no experiment");
    checkKnown(SettingsSchema, description.settings, "settings");
    return new Experiment(transport, description, description.settings);
  }

  /** @internal */
  get settings(): Settings {
    if (this.#settings instanceof Error) throw this.#settings;
    return this.#settings;
  }

  /** Ask which arm to serve, at the moment that it is seen. */
  async next(asker: Asker = {}): Promise<Pull> {
    return pullOf(await this.#transport.join("next", { ...this.#target, ...checkAsker(asker) }));
  }

  /** A pull for each unit, or that many. Those that could not be issued have the fallback arm and no id. */
  async nextBatch(wanted: number | readonly Asker[]): Promise<Pull[]> {
    if (typeof wanted === "number" && !(Number.isInteger(wanted) && wanted >= 0 && wanted <= MAX_BATCH)) {
      throw invalid("count", `must be a whole number from 0 to ${MAX_BATCH}, not ${wanted}`);
    }
    const askers = (typeof wanted === "number" ? Array<Asker>(wanted).fill({}) : wanted).map(checkAsker);
    checkAlike(askers, "units", "give a unit for every item, or for none");
    const pulls: Pull[][] = [];
    for (const part of parts(askers, textOf)) {
      const units = part.map(({ unit }) => unit);
      const which = units[0] === undefined ? { count: part.length } : { units: units as string[] };
      const covariates = covariateColumn(part.map(({ covariate }) => covariate));
      const request = {
        ...this.#target,
        ...which,
        covariates,
        segments: segmentColumns(part.map((own) => own.segments)),
      };
      pulls.push(pullsOf(await this.#transport.call("nextBatch", request), units));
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
    if ("metrics" in report) throw invalid("metrics", "are for `reportBatch`; `report` takes one value");
    const request = { ...checkSubject(report), reward: checkNumber("reward", report.reward), metric: report.metric };
    return fateOf((await this.#transport.join("report", { ...this.#target, ...request })).fate);
  }

  /**
   * Give many rewards, and get the fate of each. An item of the wrong type throws before anything is sent.
   *
   * With `metrics`, every item needs a value of the same ones. Each value counts on its own, so send only a bad one
   * again. An item's fate is the gravest among its values.
   */
  async reportBatch(reports: readonly BatchReport[], { metric }: { metric?: string } = {}): Promise<Fate[]> {
    const checked = reports.map((report) => ({ ...checkSubject(report), values: checkValues(report, metric) }));
    const names = [...(checked[0]?.values.keys() ?? [])];
    if (!checked.every(({ values }) => values.size === names.length && names.every((name) => values.has(name)))) {
      throw invalid("metrics", "every item must have the same ones, and a reward if any item has one");
    }
    checkAlike(checked, "reports", "must all have an id, or all a unit");
    if (reports.some((report) => "metric" in report && report.metric !== metric)) {
      throw invalid("metric", "is one for the whole batch, given in the second argument");
    }
    const fates: Fate[][] = [];
    for (const part of parts(checked, ({ unit }) => unit ?? "", names.length)) {
      const reply = await this.#transport.call("reportBatch", {
        ...this.#target,
        pullIds: part.flatMap(({ pullId }) => pullId ?? []),
        units: part.flatMap(({ unit }) => unit ?? []),
        ...valueColumns(part.map(({ values }) => values)),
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

  /** Each change, oldest first: its `time`, `actor` and `action`, and the values `before` and `after`. */
  async history(): Promise<Change[]> {
    const changes: Change[] = [];
    let pageToken = "";
    do {
      const page = await this.call("listChanges", { pageToken });
      changes.push(...(page.changes ?? []));
      pageToken = page.nextPageToken ?? "";
    } while (pageToken);
    return changes;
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
  async local(options: LocalOptions = {}): Promise<Assigner> {
    return Assigner.start(this.#transport, this.#target, this.settings, options);
  }

  /** Any unary method on this experiment, such as "retireArm", with its request and reply in JSON form. */
  call<M extends Method>(method: M, request: Omit<RequestJson<M>, keyof Target>): Promise<ReplyJson<M>> {
    return this.#transport.callInJson(method, { ...request, ...this.#target });
  }
}

function checkAsker(asker: unknown): { unit?: string; covariate?: number; segments?: Texts } {
  // `next("ann")` or `next({ unit: user.id })` with no id would otherwise draw a new arm on every visit.
  if (typeof asker !== "object" || !asker) throw invalid("unit", "must be given as { unit }");
  const { unit, covariate, segments } = asker as Asker;
  return {
    unit: "unit" in asker ? checkUnit(unit) : undefined,
    covariate: checkCovariate(covariate),
    segments: checkSegments(segments),
  };
}

function checkSubject({ id, unit, eventTime }: Subject) {
  if ((id === undefined) === (unit === undefined)) throw invalid("id", "give either a pull's id or a unit");
  return {
    pullId: id === undefined ? undefined : checkPullId(id),
    unit: unit === undefined ? undefined : checkUnit(unit),
    eventTime: eventTime === undefined ? undefined : checkTime(eventTime),
  };
}

function checkValues({ reward, metrics }: { reward?: unknown; metrics?: unknown }, metric: string | undefined): Values {
  if (metrics === undefined) return new Map([[metric, checkNumber("reward", reward)]]);
  if (metric !== undefined) throw invalid("metrics", "cannot be given together with `metric`");
  if (Object.prototype.toString.call(metrics) !== "[object Object]") {
    throw invalid("metrics", "must be an object with a value for each name");
  }
  const values: Values = new Map();
  for (const [name, value] of Object.entries(metrics as object))
    values.set(name, checkNumber(`metrics.${name}`, value));
  if (reward !== undefined || !values.size) values.set(undefined, checkNumber("reward", reward));
  return values;
}

function checkAlike(items: { unit?: string }[], field: string, problem: string): void {
  if (new Set(items.map(({ unit }) => unit === undefined)).size > 1) throw invalid(field, problem);
}
