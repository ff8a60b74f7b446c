import assert from "node:assert/strict";
import { test } from "node:test";

import { StopruleError } from "../src/index.js";
import { StopruleProvider } from "../src/openfeature.js";
import { sleep } from "../src/runtime.js";
import { Line, range, WINDOW } from "./support.js";

test("concurrent calls leave together, and each gets its own reply or error", async () => {
  const line = new Line();
  const [first, second] = [await line.create(), await line.create()];
  await first.report({ id: (await first.next()).id ?? "", reward: 1 });
  assert.deepEqual(line.calls.slice(2), ["Next", "Report"]);

  const askers = range(20).flatMap((unit) => [first, second].map((experiment) => ({ experiment, unit })));
  const pulls = await Promise.all(askers.map(({ experiment, unit }) => experiment.next({ unit })));
  assert.ok(line.calls.includes("JoinCalls"));
  for (const [place, { experiment, unit }] of askers.entries()) {
    assert.deepEqual({ ...(await experiment.next({ unit })), isNew: true }, pulls[place]);
  }

  const bad = [
    { unit: "u15", reward: 7 },
    { unit: "nobody", reward: 1 },
  ];
  const reports = [...range(5).map((unit) => ({ unit, reward: 0 })), ...bad, { unit: "u9", reward: 1 }];
  const outcome = (report: (typeof reports)[number]) => first.report(report).catch((error: unknown) => error);
  const outcomes = await Promise.all(reports.map(outcome));
  const errors = outcomes.splice(5, 2);
  assert.deepEqual(outcomes, Array(6).fill("accepted"));
  for (const [place, report] of bad.entries()) {
    assert.ok(errors[place] instanceof StopruleError);
    assert.deepEqual(errors[place], await outcome(report));
  }
});

test("when a joined reply is lost, each call counts once", async () => {
  const line = new Line();
  const experiment = await line.create({ ...WINDOW, reward: { bounded: { high: 1 } }, combine: "COMBINE_SUM" });
  line.losing.add("JoinCalls");
  const pulls = await Promise.all(range(10).map(() => experiment.next()));
  assert.equal(line.losing.size, 0);
  line.losing.add("JoinCalls");
  await Promise.all(pulls.map(({ id = "" }) => experiment.report({ id, reward: 1 })));
  const { pulls: issued, clipped } = await experiment.status();
  assert.deepEqual([issued, clipped, line.losing.size], ["10", "0", 0], "a second event would be clipped");
});

test("behind a gateway that blocks joined calls, they go alone", async () => {
  let tried = 0;
  const blocking: typeof fetch = async (url, init) =>
    (url as string).endsWith("JoinCalls") && ++tried ? new Response("Forbidden", { status: 403 }) : fetch(url, init);
  const experiment = await new Line({ fetch: blocking }).create();
  for (const unit of ["first", "second"]) {
    const pulls = await Promise.all(range(10, unit).map((each) => experiment.next({ unit: each })));
    assert.deepEqual([pulls.every(({ isNew }) => isNew), tried], [true, 1]);
  }
});

test("an experiment that does not answer delays no other, and its callers keep their deadlines", async () => {
  let silent = "no experiment yet";
  const hanging: typeof fetch = async (url, init) => {
    if (!new TextDecoder().decode(init?.body as Uint8Array).includes(silent)) return fetch(url, init);
    while (!init?.signal?.aborted) await sleep(5);
    throw new Error("aborted");
  };
  const line = new Line({ fetch: hanging, timeoutMs: 5000 });
  const [slow, quick] = [await line.create(), await line.create()];
  silent = slow.name;
  const started = performance.now();
  let failed = 0;
  const ask = async () => {
    await assert.rejects(slow.next(), { code: "deadline_exceeded" });
    failed++;
    assert.ok(performance.now() - started >= 5000);
  };
  const stuck = [ask()];
  await quick.next();
  stuck.push(ask(), ask());
  await Promise.all(range(8).map(() => quick.next()));
  assert.equal(failed, 0);
  await Promise.all(stuck);
});

test("a provider's concurrent evaluations leave together, and each gets its own unit's arm", async () => {
  const line = new Line();
  const [experiment, provider] = [await line.create(WINDOW), new StopruleProvider(line.client)];
  const evaluate = (targetingKey: string) => provider.resolveStringEvaluation(experiment.name, "", { targetingKey });
  const served = await Promise.all(range(20).map(evaluate));
  assert.ok(line.calls.includes("JoinCalls"));
  assert.deepEqual(
    served.map(({ value }) => value),
    (await experiment.nextBatch(range(20).map((unit) => ({ unit })))).map(({ arm }) => arm),
  );
  await provider.onClose();
});
