// The tests call a real server, which tests/typescript starts. Faults are made on the way to it.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";

import { Client, type ClientOptions, type Experiment, type Settings } from "../src/index.js";
import { sleep } from "../src/runtime.js";

export const URL = process.env.STOPRULE_URL ?? assert.fail("run these tests with `make test-typescript`");
export const TOKEN = "token-for-tests-admin";
export const SETTINGS: Settings = {
  arms: ["a", "b"],
  goal: { beatsControl: { control: "a" } },
  reward: { binary: {} },
  seed: 1,
};
export const WINDOW: Settings = { window: "3600s", missingValue: 0 };
export const LEASED: Settings = { ...WINDOW, lease: "600s" };

/** A way to the server that can be cut, and that can lose replies. */
export class Line {
  isCut = false;
  /** The methods whose next reply is lost. */
  readonly losing = new Set<string>();
  /** What a gateway answers in place of the next replies. The server gets those calls all the same. */
  readonly answers: Response[] = [];
  readonly calls: string[] = [];
  readonly sizes: number[] = [];
  readonly warnings: string[] = [];
  readonly client: Client;

  constructor(options: ClientOptions = {}) {
    const logger = { warn: (message: string) => this.warnings.push(message) };
    this.client = new Client({ url: URL, token: TOKEN, fetch: this.#fetch, logger, ...options });
  }

  create(settings: Settings = {}): Promise<Experiment> {
    return this.client.create(randomUUID(), { ...SETTINGS, ...settings });
  }

  hasWarned(words: string): boolean {
    return this.warnings.some((warning) => warning.includes(words));
  }

  readonly #fetch: typeof fetch = async (url, init) => {
    const method = (url as string).split("/").at(-1) ?? "";
    this.calls.push(method);
    this.sizes.push((init?.body as Uint8Array).length);
    if (this.isCut) throw new TypeError("fetch failed");
    const reply = await fetch(url, init);
    if (this.losing.delete(method)) return new Response("<h1>Bad Gateway</h1>", { status: 502 });
    return this.answers.shift() ?? reply;
  };
}

export function range(count: number, prefix = "u"): string[] {
  return Array.from({ length: count }, (_, place) => `${prefix}${place}`);
}

export async function soon(condition: () => unknown): Promise<void> {
  const deadline = Date.now() + 60_000;
  while (!(await condition())) {
    assert.ok(Date.now() < deadline, "the condition never held");
    await sleep(20);
  }
}

/** Play until there is a result. The arm "b" always wins. */
export async function finish(experiment: Experiment): Promise<void> {
  for (let pulls; !(pulls = await experiment.nextBatch(100))[0]?.result;) {
    await experiment.reportBatch(pulls.flatMap(({ id, arm }) => (id ? { id, reward: arm === "b" } : [])));
  }
}
