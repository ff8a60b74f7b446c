import { hasCode } from "./errors.js";
import { Experiment } from "./experiment.js";
import type { SettingsJson } from "./gen/stoprule/v1/settings_pb.js";
import { checkAnyId, type Unit } from "./inputs.js";
import {
  type ClientOptions,
  type Method,
  type ReplyJson,
  type RequestJson,
  requestOf,
  Transport,
} from "./transport.js";

type Counts = "seed" | "maxPulls" | "maxBacklog";
/** An experiment's settings, in protobuf's JSON form. A duration is text such as "86400s". */
export type Settings = Omit<SettingsJson, Counts> & Partial<Record<Counts, number | bigint | string>>;
export type CreateOptions = Omit<RequestJson<"createExperiment">, "name" | "settings" | "requestId">;

/** A connection to a server. Make one for each process. A call is retried through an outage, and counts once. */
export class Client {
  readonly #transport: Transport;

  constructor(options: ClientOptions = {}) {
    this.#transport = new Transport(options);
  }

  /** @internal */
  get transport(): Transport {
    return this.#transport;
  }

  /** Create an experiment, or attach to a running one with the same settings; with `existOk`, to a finished one too. */
  async create(name: string, settings: Settings, options: CreateOptions = {}): Promise<Experiment> {
    const request = requestOf("createExperiment", { ...options, name, settings });
    const { experiment, created } = await this.#transport.call("createExperiment", request);
    for (const warning of created ? (experiment?.warnings ?? []) : []) this.#transport.warn(name, warning);
    return Experiment.described(this.#transport, experiment);
  }

  /**
   * Attach to an experiment that exists.
   *
   * A token with the scope `visit` may not look one up, so its calls go to whichever experiment has the name by then.
   */
  async experiment(name: string): Promise<Experiment> {
    try {
      const { experiment } = await this.#transport.call("getExperiment", requestOf("getExperiment", { name }));
      return Experiment.described(this.#transport, experiment);
    } catch (error) {
      // Every other scope may look an experiment up. A refusal for the token's prefix or the page's origin stands.
      if (!hasCode(error, "permission_denied") || !error.message.includes("needs a token with the scope")) throw error;
      return new Experiment(this.#transport, { name, uid: "" }, error);
    }
  }

  /**
   * Erase a unit's id, and its aliases, from every experiment that the token covers. It gives those that held it.
   *
   * Its pulls stay, without a name, so certificates still verify. Sticky stores keep the id. A unit that returns is new.
   */
  async forget(unit: Unit): Promise<string[]> {
    return (await this.#transport.call("forgetUnit", { unit: checkAnyId(unit) })).names;
  }

  /** Any unary method of the API, such as "listExperiments", with its request and reply in JSON form. */
  call<M extends Method>(method: M, request: RequestJson<M>): Promise<ReplyJson<M>> {
    return this.#transport.callInJson(method, request);
  }

  /** Send what its assigners and providers have queued, and take no more calls. */
  async close(): Promise<void> {
    await Promise.all([...this.#transport.dependants].map((each) => each.close()));
    this.#transport.isClosed = true;
  }
}
