import assert from "node:assert/strict";
import { test } from "node:test";

import { Client, type Experiment, type Report, StopruleError } from "../src/index.js";
import { finish, Line, range, SETTINGS, URL, WINDOW } from "./support.js";

test("an experiment goes from its first pull to a result that is plain data", async () => {
  const line = new Line();
  const experiment = await line.create({
    metrics: { spend: { reward: { continuous: {} }, missingValue: 0 } },
    ...WINDOW,
  });
  const pull = await experiment.next({ unit: 7, covariate: 0.5 });
  assert.deepEqual(await experiment.next({ unit: "7" }), { ...pull, isNew: false });
  assert.equal(await experiment.report({ unit: 7n, reward: 59.9, metric: "spend", eventTime: new Date() }), "accepted");
  assert.equal((await experiment.status()).metrics?.spend?.observations, "1");
  await assert.rejects(experiment.wait({ timeoutMs: 0 }), { code: "deadline_exceeded" });

  const quick = await line.create();
  await finish(quick);
  const last = await quick.next();
  assert.deepEqual(JSON.parse(JSON.stringify(last)), { arm: "b", isNew: false, result: await quick.wait() });
  assert.equal(last.result?.outcome, "OUTCOME_ARM");
  await assert.rejects(line.client.create(quick.name, SETTINGS), { code: "already_exists" });
  assert.equal((await line.client.create(quick.name, SETTINGS, { existOk: true })).uid, quick.uid);
});

test("an answer can be several arms, which the status names as they are certified", async () => {
  const line = new Line();
  const arms = ["a", "b", "c"];
  const experiment = await line.create({ arms, goal: { aboveThreshold: { threshold: 0.5, countValue: 2 } } });
  while (!(await experiment.status()).certified?.length) {
    const pulls = await experiment.nextBatch(12);
    await experiment.reportBatch(pulls.map(({ id = "", arm }, place) => ({ id, reward: arm === "b" || place % 2 })));
  }
  const { certified, announcements = [], result } = await experiment.status();
  assert.deepEqual([certified, announcements.map(({ arm }) => arm), result], [["b"], ["b"], undefined]);

  const all = await line.create({ arms, goal: { aboveThreshold: { threshold: 0.5, countRule: "COUNT_RULE_ALL" } } });
  await finish(all);
  assert.deepEqual((await all.wait()).arms, ["b"]);
  await assert.rejects(line.create({ goal: { bestArm: { countValue: 0 } } }), { field: "goal.count" });
});

test("a new experiment's ids survive being numbers, and an old one's stay exact", async () => {
  async function play(experiment: Experiment, asSent: (id: string) => string | number) {
    const ids = (await experiment.nextBatch(1000)).map(({ id }) => id ?? assert.fail());
    const fates = await experiment.reportBatch(ids.map((id) => ({ id: asSent(id), reward: 0 })));
    assert.deepEqual(fates, Array(1000).fill("accepted"));
    return ids;
  }
  const line = new Line();
  assert.equal(new Set((await play(await line.create(), Number)).map(Number)).size, 1000);
  const old = await line.client.experiment("fixed"); // The first release made it.
  const ids = await play(old, String);
  assert.ok(new Set(ids.map(Number)).size < 100);
  await assert.rejects(old.report({ id: Number(ids[0]), reward: 0 }), { field: "id" });
});

test("a call whose reply is lost counts once", async () => {
  const line = new Line();
  for (const method of ["CreateExperiment", "Next", "Report", "DeleteExperiment"]) line.losing.add(method);
  const experiment = await line.create({ ...WINDOW, reward: { bounded: { high: 9 } }, combine: "COMBINE_SUM" });
  const { id = "" } = await experiment.next();
  await experiment.report({ id, reward: 2 });
  await experiment.call("resolvePulls", { pullIds: [id], resolution: "RESOLUTION_EXPIRE" });
  const ids = (await experiment.nextBatch(200)).flatMap((pull) => pull.id ?? []);
  await experiment.call("resolvePulls", { pullIds: ids, resolution: "RESOLUTION_EXPIRE" });
  const { pulls, arms = [] } = await experiment.status();
  const total = arms.reduce((sum, { count, rawMean = 0 }) => sum + Number(count) * Number(rawMean), 0);
  assert.deepEqual([pulls, Math.round(total)], ["201", 2]);
  await experiment.call("deleteExperiment", {});
  assert.equal(line.losing.size, 0);
  await assert.rejects(experiment.call("deleteExperiment", {}), { code: "not_found" });
});

test("an outage and a silence end at the timeout, and a refusal is not tried again", async () => {
  const line = new Line({ timeoutMs: 200 });
  line.isCut = true;
  await assert.rejects(line.client.experiment("any"), { code: "unavailable", message: /200 ms: fetch failed/ });
  assert.ok(line.calls.length > 1);

  const silence: typeof fetch = (_, init) =>
    new Promise((_, reject) => init?.signal?.addEventListener("abort", reject));
  await assert.rejects(new Line({ timeoutMs: 50, fetch: silence }).create(), { code: "deadline_exceeded" });

  const stranger = new Line({ token: "token-for-tests-read" });
  await assert.rejects(stranger.create(), { code: "permission_denied" });
  assert.equal(stranger.calls.length, 1);
  const astray = new Line({ url: `${URL}/elsewhere`, timeoutMs: 2000 });
  await assert.rejects(astray.create(), { code: "unavailable", message: /HTTP 404/ });
});

test("errors keep their code, field and reason", async () => {
  const line = new Line();
  await assert.rejects(line.create({ delta: 2 }), { code: "invalid_argument", field: "delta" });
  const experiment = await line.create();
  const { id = "" } = await experiment.next();
  await assert.rejects(experiment.report({ id, reward: 0.5 }), { field: "reward" });
  await experiment.report({ id, reward: true });
  await assert.rejects(experiment.report({ id, reward: 0 }), { code: "already_exists", reason: "CONFLICT" });
  await assert.rejects(experiment.report({ unit: "nobody", reward: 0 }), StopruleError);
  await line.client.close();
  await assert.rejects(experiment.next(), /this client is closed/);
});

test("the mistakes of plain JavaScript are refused before anything is sent", async () => {
  const line = new Line();
  const experiment = await line.create();
  const report = (fields: object) => experiment.report(fields as Report);
  const mistakes = [
    experiment.next("ann" as never),
    ...[undefined, null, "", 1.5, 2 ** 53, {}, "\ud800", "a\0", "é".repeat(257)].map((unit) => {
      return experiment.next({ unit } as never);
    }),
    experiment.next({ covariate: NaN }),
    experiment.nextBatch([{ unit: "ann" }, {}]),
    experiment.nextBatch(-1),
    ...[undefined, null, "1", NaN, 1e101].map((reward) => report({ unit: "ann", reward })),
    ...[undefined, "", "1e3", -1, 2n ** 63n].map((id) => report({ id, reward: 1 })),
    ...[Date.now(), new Date(NaN), new Date(0)].map((eventTime) => report({ unit: "ann", reward: 1, eventTime })),
    experiment.reportBatch([{ unit: "ann", reward: 1, metric: "refund" } as Report]),
    experiment.call("watch" as never, {}),
    line.create({ windwo: "1s" } as never),
    line.create({ window: 60 } as never),
  ];
  await Promise.all(mistakes.map((mistake) => assert.rejects(mistake, { code: "invalid_argument" })));
  assert.deepEqual(line.calls, ["CreateExperiment"]);
  await assert.rejects(line.create({ delta: NaN }), { field: "delta" });
  for (const options of [
    { url: "localhost:9464" },
    { url: "http://a:b@localhost" },
    { token: "a b" },
    { timeoutMs: 0 },
  ]) {
    assert.throws(() => new Client(options), { field: Object.keys(options)[0] });
  }
});

test("a large batch goes in parts, and gives a pull for each unit in order", async () => {
  const line = new Line();
  const settings = { ...SETTINGS, ...WINDOW, traffic: 0.5 };
  const experiment = await line.client.create("parts", settings, { overrides: { qa: "b" } });
  const units = [...range(2000, "用".repeat(250)), "qa", "constructor", "qa"];
  const pulls = await experiment.nextBatch(units.map((unit, place) => ({ unit, covariate: place || undefined })));
  assert.ok(line.calls.length > 2 && Math.max(...line.sizes) < 1_000_000);
  for (const place of [0, 1, 2, 3, 1997, 1998, 1999, 2000, 2001]) {
    const { arm, id } = await experiment.next({ unit: units[place] });
    assert.deepEqual([pulls[place]?.arm, pulls[place]?.id], [arm, id]);
  }
  assert.deepEqual([pulls[2002]?.arm, pulls[2002]?.wait?.reason], ["b", "WAIT_REASON_OVERRIDDEN"]);
  const fates = await experiment.reportBatch(units.map((unit) => ({ unit, reward: 0 })));
  const expected = pulls.map(({ id }) => (id ? "accepted" : "excluded"));
  assert.deepEqual([fates, new Set(fates).size], [expected, 2]);

  const place = pulls.findIndex(({ id }) => id);
  assert.equal(await experiment.alias(units[place] ?? "", "logged-in"), "accepted");
  assert.equal((await experiment.next({ unit: "logged-in" })).id, pulls[place]?.id);
});

test("a batch takes several metrics of its pulls in one call", async () => {
  const line = new Line();
  const metric = { reward: { bounded: { high: 9 } }, missingValue: 0 };
  const experiment = await line.create({ ...WINDOW, metrics: { spend: metric, visits: metric } });
  await experiment.nextBatch(range(3).map((unit) => ({ unit })));
  line.calls.length = 0;
  const fates = await experiment.reportBatch([
    { unit: "u0", reward: true, metrics: { spend: 5, visits: 1 } },
    { unit: "u1", reward: 0, metrics: { visits: 2, spend: 99 } },
  ]);
  assert.deepEqual([fates, line.calls], [["accepted", "invalid"], ["ReportBatch"]]);
  assert.deepEqual(await experiment.reportBatch([{ unit: "u2", metrics: { visits: 1 } }]), ["accepted"]);
  const { observations, metrics } = await experiment.status();
  assert.deepEqual([observations, metrics?.spend?.observations, metrics?.visits?.observations], ["2", "1", "3"]);

  line.calls.length = 0;
  const spend = { unit: "u2", metrics: { spend: 1 } };
  const mistakes = [
    experiment.reportBatch([spend, { unit: "u1", metrics: { visits: 1 } }]),
    experiment.reportBatch([spend, { ...spend, reward: 1 }]),
    experiment.reportBatch([spend], { metric: "visits" }),
    ...[{}, null, [1], new Map([["spend", 1]]), { spend: "1" }].map((metrics) => {
      return experiment.reportBatch([{ unit: "u2", metrics } as never]);
    }),
    experiment.report({ ...spend, reward: 1 }),
  ];
  await Promise.all(mistakes.map((mistake) => assert.rejects(mistake, { code: "invalid_argument" })));
  assert.deepEqual(line.calls, []);
});

test("a unit that is forgotten is new when it returns", async () => {
  const line = new Line();
  const experiment = await line.create();
  const unit = `erase-${experiment.name}`;
  await experiment.next({ unit });
  assert.deepEqual([await line.client.forget(unit), await line.client.forget(unit)], [[experiment.name], []]);
  assert.equal((await experiment.next({ unit })).isNew, true);
  await assert.rejects(line.client.forget(""), { field: "unit" });
  await assert.rejects(experiment.alias("ann", String(undefined)), { field: "other" });
  assert.deepEqual(await line.client.forget("undefined"), []);
});

test("a token with the scope visit pulls and reports by unit, and does nothing else", async () => {
  const [made, { client }] = [await new Line().create(WINDOW), new Line({ token: "token-for-tests-visit" })];
  const experiment = await client.experiment(made.name);
  assert.equal((await experiment.next({ unit: "ann" })).isNew, true);
  assert.equal((await experiment.nextBatch([{ unit: "bob" }]))[0]?.isNew, true);
  assert.equal(await experiment.report({ unit: "ann", reward: 1 }), "accepted");
  assert.deepEqual(await experiment.reportBatch([{ unit: "bob", reward: 0 }]), ["accepted"]);
  assert.equal((await made.status()).observations, "2");
  const refused = [experiment.next(), experiment.status(), experiment.local(), client.forget("ann")];
  await Promise.all(refused.map((call) => assert.rejects(call, { code: "permission_denied" })));
  await assert.rejects((await client.experiment("absent")).next({ unit: "ann" }), { code: "not_found" });

  const finished = await new Line().create();
  await finish(finished);
  const { arm, result } = await (await client.experiment(finished.name)).next({ unit: "ann" });
  assert.deepEqual([arm, result?.arm], ["b", "b"]);
  const outsider = new Line({ token: "token-for-tests-shop" }).client;
  await assert.rejects(outsider.experiment(made.name), { code: "permission_denied" });
});

test("the history has every change, over several pages", async () => {
  const experiment = await new Line().create();
  await experiment.call("updateExperiment", { traffic: 0.5 });
  for (let step = 0; step < 100; step++) await experiment.call(step % 2 ? "resumeExperiment" : "pauseExperiment", {});
  await experiment.call("cancelExperiment", {});
  await experiment.call("rollOutArm", { arm: "b" });
  const history = await experiment.history();
  assert.equal(history.length, 104);
  const { action, before, after } = history[1] ?? {};
  assert.deepEqual([action, before, after], ["ACTION_UPDATED", { traffic: 1 }, { traffic: 0.5 }]);
  assert.deepEqual(history.at(-1)?.before, { rollout: null });
});
