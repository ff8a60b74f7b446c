// Sending a call by Connect's unary protocol, and trying it again when that is safe.

import {
  create,
  type DescMessage,
  type DescMethod,
  fromBinary,
  fromJson,
  type JsonValue,
  type Message,
  type MessageInitShape,
  type MessageJsonType,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import { timestampFromDate } from "@bufbuild/protobuf/wkt";

import { hasCode, invalid, messageOf, StopruleError } from "./errors.js";
import { failureOf } from "./failures.js";
import type { Joinable } from "./flights.js";
import { ExperimentService } from "./gen/stoprule/v1/service_pb.js";
import { Joiner } from "./joining.js";
import { jsonOf } from "./replies.js";
import { requestId } from "./request-ids.js";
import { sleep } from "./runtime.js";

const BINARY = "application/proto";
const [FIRST_PAUSE_MS, LONGEST_PAUSE_MS, SHORTEST_ATTEMPT_MS, LONGEST_TIMER_MS] = [50, 1000, 1000, 2 ** 31 - 1];
const QUIET_MS = 60_000;
/** How a gateway turns a call away, whether by its rules or because it has no route. */
const BLOCKED = /^the answer was HTTP (401|403|404|405|501),/;

type Methods = typeof ExperimentService.method;
/** A unary method of the service, such as "retireArm". */
export type Method = { [M in keyof Methods]: Methods[M]["methodKind"] extends "unary" ? M : never }[keyof Methods];
export type Request<M extends Method> = MessageInitShape<Methods[M]["input"]>;
export type Reply<M extends Method> = MessageShape<Methods[M]["output"]>;
export type RequestJson<M extends Method> = MessageJsonType<Methods[M]["input"]>;
export type ReplyJson<M extends Method> = MessageJsonType<Methods[M]["output"]>;

/** The experiment that a call is for. With its uid, a call never reaches a later one of the same name. */
export interface Target {
  name: string;
  uid: string;
}

export interface ClientOptions {
  /** The server's HTTP port, which needs `--http-api`. The default is "http://127.0.0.1:9464". */
  url?: string;
  token?: string;
  /** How long a call may take, with all its retries. The default is 30,000. */
  timeoutMs?: number;
  /** In place of the global one, such as for a proxy or a client certificate. */
  fetch?: typeof fetch;
  /** It hears of trouble in the background. The default is the console. */
  logger?: { warn(message: string): void };
}

export class Transport {
  /** Each must send its queue before the client closes. */
  readonly dependants = new Set<{ close(): Promise<void> }>();
  isClosed = false;
  readonly #url: string;
  readonly #timeoutMs: number;
  readonly #headers: Record<string, string>;
  readonly #options: ClientOptions;
  readonly #warned = new Set<string>();
  readonly #joiner: Joiner;
  #quietUntil = 0;

  constructor(options: ClientOptions) {
    const { url = "http://127.0.0.1:9464", token, timeoutMs = 30_000 } = options;
    if (!/^https?:\/\/[^@?#]+$/i.test(url) || !URL.canParse(url)) {
      throw invalid("url", 'must be like "http://127.0.0.1:9464", with no login or query');
    }
    if (token !== undefined && !/^[!-~]{1,1024}$/.test(token)) {
      throw invalid("token", "must be 1 to 1,024 ASCII characters, with no space or line break");
    }
    if (typeof timeoutMs !== "number" || !(timeoutMs > 0)) throw invalid("timeoutMs", "must be a number above 0");
    this.#url = url.replace(/\/+$/, "");
    this.#timeoutMs = timeoutMs;
    this.#options = options;
    this.#headers = { "Content-Type": BINARY };
    if (token) this.#headers.Authorization = `Bearer ${token}`;
    this.#joiner = new Joiner(timeoutMs, async ({ request }, milliseconds) => {
      const method = ExperimentService.method.joinCalls;
      try {
        return (await this.#attempt(method, encode(method.input, request), milliseconds)) as Reply<"joinCalls">;
      } catch (error) {
        if (hasCode(error, "unimplemented")) return "unknown";
        if (BLOCKED.test(messageOf(error))) return "blocked";
        throw error;
      }
    });
  }

  /** Every attempt has the same request id, so the call counts once. Once `signal` aborts, no other is made. */
  async call<M extends Method>(name: M, request: Request<M>, signal?: AbortSignal): Promise<Reply<M>> {
    this.#checkOpen();
    return this.#callAlone(name, request, performance.now() + this.#timeoutMs, signal);
  }

  /** As `call`, but it leaves together with any others that are made meanwhile. */
  async join<M extends Joinable["method"]>(method: M, request: Joinable["request"]): Promise<Reply<M>> {
    this.#checkOpen();
    const [started, { eventTime }] = [performance.now(), request];
    return this.#joiner.run({
      method,
      request,
      until: started + Math.min(this.#timeoutMs, this.#firstPatience),
      alone: (firstAttempt) => {
        const whole = { ...request, eventTime: eventTime && timestampFromDate(eventTime), firstAttempt };
        return this.#callAlone(method, whole as Request<M>, started + this.#timeoutMs);
      },
    });
  }

  #checkOpen(): void {
    if (this.isClosed) throw new StopruleError("failed_precondition", "this client is closed; make a new one");
  }

  /** A lost reply must leave time to ask again. */
  get #firstPatience(): number {
    return Math.max(SHORTEST_ATTEMPT_MS, this.#timeoutMs / 4);
  }

  async #callAlone<M extends Method>(
    name: M,
    request: Request<M>,
    deadline: number,
    signal?: AbortSignal,
  ): Promise<Reply<M>> {
    const method: DescMethod = ExperimentService.method[name];
    const body = encode(method.input, request);
    let patience = this.#firstPatience;
    let outage: string | undefined;
    for (let failures = 0; performance.now() < deadline && !signal?.aborted; failures++) {
      try {
        return (await this.#attempt(method, body, Math.min(patience, deadline - performance.now()))) as Reply<M>;
      } catch (error) {
        if (failures && name === "deleteExperiment" && hasCode(error, "not_found")) {
          return create(method.output) as Reply<M>; // An earlier attempt did the work.
        }
        if (!hasCode(error, "unavailable", "deadline_exceeded")) throw error;
        if (error.code === "unavailable") outage = error.message;
        else patience *= 2; // The server may only be slow.
      }
      const pause = Math.min(LONGEST_PAUSE_MS, FIRST_PAUSE_MS * 2 ** failures) * (0.5 + Math.random() / 2);
      await sleep(Math.min(pause, Math.max(0, deadline - performance.now())));
    }
    throw outage === undefined
      ? new StopruleError("deadline_exceeded", `${this.#url} did not reply within ${this.#timeoutMs} ms`)
      : new StopruleError("unavailable", `${this.#url} was unavailable for ${this.#timeoutMs} ms: ${outage}`);
  }

  async callInJson<M extends Method>(name: M, request: object): Promise<ReplyJson<M>> {
    const { output }: DescMethod = methodOf(name);
    return jsonOf(output, await this.call(name, requestOf(name, request))) as ReplyJson<M>;
  }

  /** Log each problem at most once a minute: it may strike on every page view. */
  warn(experiment: string, problem: string, cause?: unknown): void {
    if (performance.now() >= this.#quietUntil) {
      this.#warned.clear();
      this.#quietUntil = performance.now() + QUIET_MS;
    }
    const message = `stoprule: experiment ${JSON.stringify(experiment)}: ${problem}`;
    if (this.#warned.has(message)) return;
    this.#warned.add(message);
    (this.#options.logger ?? console).warn(cause === undefined ? message : `${message}: ${messageOf(cause)}`);
  }

  async #attempt(method: DescMethod, body: Uint8Array, milliseconds: number): Promise<Message> {
    const timeout = new AbortController();
    const timer = setTimeout(timeout.abort.bind(timeout), Math.min(milliseconds, LONGEST_TIMER_MS));
    const send = this.#options.fetch ?? fetch;
    let response: Response, reply: Uint8Array;
    try {
      // A redirect is not followed, as it could lose the body or pass on the token.
      const init = {
        method: "POST",
        headers: this.#headers,
        body,
        redirect: "manual",
        signal: timeout.signal,
      } as const;
      response = await send(`${this.#url}/${method.parent.typeName}/${method.name}`, init);
      reply = new Uint8Array(await response.arrayBuffer());
      if (response.status === 200 && response.headers.get("Content-Type")?.startsWith(BINARY)) {
        return fromBinary(method.output, reply);
      }
    } catch (error) {
      throw new StopruleError(timeout.signal.aborted ? "deadline_exceeded" : "unavailable", messageOf(error));
    } finally {
      clearTimeout(timer);
    }
    throw failureOf(response.status, reply);
  }
}

/** A field that the schema lacks is refused: to drop it would be to do something other than what was asked. */
export function requestOf<M extends Method>(name: M, json: object): Request<M> {
  const { input } = methodOf(name);
  try {
    return fromJson(input, JSON.parse(JSON.stringify(json, asProtobufWritesIt)) as JsonValue) as Request<M>;
  } catch (error) {
    throw invalid("request", messageOf(error));
  }
}

/** Plain JSON would refuse a bigint, and turn NaN into null, which means that the field is not set. */
function asProtobufWritesIt(_: string, value: unknown): unknown {
  return typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value)) ? String(value) : value;
}

function methodOf(name: string): DescMethod {
  const method = ExperimentService.methods.find((each) => each.localName === name && each.methodKind === "unary");
  if (!method) throw invalid("method", `must be a unary method, such as "retireArm", not ${JSON.stringify(name)}`);
  return method;
}

function encode(schema: DescMessage, request: object): Uint8Array {
  const lacksId = "requestId" in schema.field && !(request as { requestId?: string }).requestId;
  try {
    return toBinary(schema, create(schema, lacksId ? { ...request, requestId: requestId() } : { ...request }));
  } catch (error) {
    throw invalid("request", messageOf(error));
  }
}
