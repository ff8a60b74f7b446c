import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { armIndex, bucket, isInLayer } from "../src/hash.js";
import type { Assigner, Experiment, StickyStore } from "../src/index.js";
import { sleep } from "../src/runtime.js";
import { MemoryStore } from "../src/sticky-store.js";
import { LEASED, Line, range, SETTINGS, soon, TOKEN, URL } from "./support.js";

const BRIEF = { ...LEASED, window: "0.3s", grace: "1s" };

async function arms(local: Assigner, units: string[]): Promise<string[]> {
  return (await Promise.all(units.map((unit) => local.assign(unit)))).map(({ arm }) => arm);
}

async function counts(experiment: Experiment): Promise<number[]> {
  const { pulls, observations, duplicates } = await experiment.status();
  return [pulls, observations, duplicates].map(Number);
}

const VECTORS = JSON.parse(readFileSync("../../proto/hash-vectors.json", "utf8")) as {
  arms: { salt: string; bounds: number[]; units: { unit: string; bucket: number; arm_index: number }[] };
  layer: { salt: string; low: number; high: number; units: { unit: string; bucket: number; enters: boolean }[] };
};

test("the hash gives the published vectors", () => {
  const { salt, bounds, units } = VECTORS.arms;
  assert.equal(units.length, 5);
  for (const { unit, bucket: number, arm_index: arm } of units) {
    assert.equal(bucket(salt, unit), number);
    assert.equal(armIndex(salt, unit, bounds.map(BigInt)), arm);
    assert.equal(armIndex(salt, unit, [BigInt(number), 2n ** 32n]), 1);
  }
});

test("the layer's hash gives the published vectors", () => {
  const { salt, low, high, units } = VECTORS.layer;
  assert.equal(units.length, 6);
  for (const { unit, bucket: number, enters } of units) {
    const own = BigInt(number);
    assert.equal(bucket(salt, unit), number);
    assert.equal(isInLayer(unit, { salt, low: BigInt(low), high: BigInt(high) }), enters);
    assert.ok(isInLayer(unit, { salt, low: own, high: own + 1n }) && !isInLayer(unit, { salt, low: 0n, high: own }));
  }
});

test("the assigners of a layer share no id, and the server agrees with them", async () => {
  const [line, units] = [new Line(), range(100)];
  const left = await line.create({ ...LEASED, layer: { name: "ts-page", low: 0, high: 0.5 } });
  const right = await line.create({ ...LEASED, layer: { name: "ts-page", low: 0.5, high: 1 } });
  await assert.rejects(line.create({ layer: { name: "ts-page", low: 0.4, high: 0.5 } }), new RegExp(left.name));
  const [first, second] = [await left.local(), await right.local()];
  const [ours, theirs]: [string[], string[]] = [[], []];
  for (const unit of units) {
    const isOurs = (await first.assign(unit)).enrolled;
    assert.equal((await second.assign(unit)).enrolled, !isOurs);
    (isOurs ? ours : theirs).push(unit);
  }
  await first.alias(ours[0] ?? "", theirs[0] ?? "");
  assert.equal((await first.assign(theirs[0] ?? "")).enrolled, false);
  await Promise.all([first.close(), second.close()]);
  assert.deepEqual([(await counts(left))[0], (await counts(right))[0]], [ours.length, theirs.length]);
});

test("the server agrees with every arm, and racing processes expose a unit once", async () => {
  const [line, memory] = [new Line(), new MemoryStore()];
  const store: StickyStore = {
    get: (key) => sleep(1).then(() => memory.get(key) ?? null),
    setDefault: (key, value) => sleep(1).then(() => memory.setDefault(key, value)),
  };
  const experiment = await line.create({
    ...LEASED,
    metrics: { spend: { reward: { bounded: { high: 9, clip: true } }, missingValue: 0 } },
  });
  const [first, second, units] = [
    await experiment.local({ store }),
    await experiment.local({ store }),
    range(99, "é😀"),
  ];
  const [one, other] = await Promise.all([arms(first, units), arms(second, units)]);
  assert.deepEqual([one, new Set(one).size], [other, 2]);
  await first.assign("known", { covariate: 3 });
  await first.flush();
  await assert.rejects(first.report("known", 2), { field: "reward" });
  await assert.rejects(first.report("known", 1, { metric: "toString" }), { field: "metric" });
  line.losing.add("ReportBatch");
  void first.report("known", 1); // Closing waits for these.
  void second.report("known", 50, { metric: "spend" });
  await line.client.close();
  const checker = await new Line().client.experiment(experiment.name);
  assert.deepEqual(await counts(checker), [100, 1, 0]);
  assert.equal((await checker.status()).metrics?.spend?.observations, "1");
  assert.equal(first.deliveries.sent + second.deliveries.sent, 102);
  assert.equal(first.deliveries.rejected + second.deliveries.rejected, 0);
  await assert.rejects(first.assign("late"), /this assigner is closed/);
});

test("it reads the Python SDK's store, and the server counts a reward whose exposure died with its worker", async () => {
  const { entries, served } = JSON.parse(process.env.STOPRULE_SHARED ?? "") as Record<string, Record<string, string>>;
  const store = new MemoryStore(Object.entries(entries ?? {}));
  const experiment = await new Line().client.experiment("shared");
  const local = await experiment.local({ store });
  assert.deepEqual(await arms(local, Object.keys(served ?? {})), Object.values(served ?? {}));
  assert.deepEqual([store.size, local.deliveries.queued], [20, 0]);
  store.set(`stoprule:${experiment.uid}:orphan`, `1:0:${Date.now() - 5000}000000`);
  await Promise.all([local.report("orphan", 1), local.report("stranger", 1), local.close()]);
  assert.equal((await experiment.status()).unexposed, "1");
});

test("a ratio takes only its two metrics", async () => {
  const sum = { reward: { bounded: { high: 99 } }, combine: "COMBINE_SUM" } as const;
  const reward = { ratio: { numerator: "spend", denominator: "visits" } };
  const experiment = await new Line().create({ ...LEASED, reward, metrics: { spend: sum, visits: sum } });
  const local = await experiment.local();
  await local.assign("ann");
  await assert.rejects(local.report("ann", 1), /report "spend" and "visits" instead/);
  await local.report("ann", 120, { metric: "spend" });
  await local.close();
  assert.equal((await experiment.status()).metrics?.spend?.observations, "1");
});

test("in an outage the queue keeps half its room for rewards, and counts what it drops", async () => {
  const line = new Line({ timeoutMs: 2000 });
  const experiment = await line.create(LEASED);
  const local = await experiment.local({ maxQueue: 8, fallback: "b" });
  line.isCut = true;
  const served = await Promise.all(range(4).map((unit) => local.assign(unit)));
  assert.ok(served.every(({ enrolled }) => enrolled));
  assert.deepEqual(await local.assign("crowded"), { arm: "b", enrolled: false, isNew: false });
  const taken = await Promise.all([...range(4), "crowded", "u0"].map((unit) => local.report(unit, 1)));
  assert.deepEqual(taken, [true, true, true, true, true, false]);
  await assert.rejects(local.flush(), { code: "unavailable" });
  line.isCut = false;
  await soon(() => local.deliveries.queued === 0);
  assert.deepEqual(await counts(experiment), [4, 4, 0]);
  assert.equal((await local.assign("crowded")).enrolled, false);

  await local.assign("last");
  line.isCut = true;
  await local.close();
  const { sent, turnedAway, droppedRewards, droppedExposures } = local.deliveries;
  assert.deepEqual([sent, turnedAway, droppedRewards, droppedExposures], [8, 1, 1, 1]);
  assert.ok(["half full", "rewards are dropped", "dropped unsent"].every((words) => line.hasWarned(words)));
});

test("a lease that has run out, or a pause, enrols nobody and moves nobody", async () => {
  const line = new Line();
  const experiment = await line.create({ ...LEASED, lease: "0.5s" });
  const local = await experiment.local();
  let unit = 0;
  await soon(async () => (await local.assign(++unit)).enrolled);
  const before = await local.assign(unit);
  line.isCut = true;
  await sleep(550);
  assert.deepEqual([(await local.assign("new")).enrolled, await local.assign(unit)], [false, before]);
  line.isCut = false;
  await experiment.call("pauseExperiment", {});
  await local.flush();
  assert.deepEqual([(await local.assign("newer")).enrolled, await local.assign(unit)], [false, before]);
  await local.close();
});

test("units leave a withdrawn arm at once and a retired one after their window, and an added arm is served", async () => {
  const [line, store, units] = [new Line(), new MemoryStore(), range(60)];
  const experiment = await line.create({ ...LEASED, arms: ["a", "b", "c", "d"], maxArms: 5, policy: "fixed" });
  const local = await experiment.local({ store, fallback: "c" });
  const before = await arms(local, units);
  assert.equal(new Set(before).size, 4);
  await experiment.call("retireArm", { arm: "b", now: true });
  await experiment.call("retireArm", { arm: "c" });
  await experiment.call("addArm", { arm: "e" });
  await local.flush();
  const replaced = (gone: RegExp) => before.map((arm) => arm.replace(gone, "a"));
  assert.deepEqual(await arms(local, units), replaced(/b/));
  for (const [key, entry] of store) store.set(key, entry.replace(/\d+$/, `${Date.now() - 3_601_000}000000`));
  assert.deepEqual(await arms(local, units), replaced(/[bc]/));
  assert.deepEqual([...new Set(await arms(local, range(60, "new")))].sort(), ["a", "d", "e"]);
  await local.close();
  assert.equal(local.deliveries.rejected, 0);
});

test("it measures after the result, follows a rollout, and then gives everyone the arm", async () => {
  const line = new Line();
  const experiment = await line.create({ ...BRIEF, afterResult: "AFTER_RESULT_KEEP" });
  const [local, units] = [await experiment.local({ fallback: "a" }), range(200)];
  let round = 0;
  await soon(async () => {
    for (const unit of range(20, `${round++}-`)) await local.report(unit, (await local.assign(unit)).arm === "b");
    return local.flush().then(() => local.result);
  });
  assert.deepEqual([local.result?.arm, new Set(await arms(local, units)).size], ["b", 2]);
  await experiment.call("rollOutArm", { arm: "b", holdout: 0.2 });
  await local.flush();
  assert.deepEqual(new Set(await arms(local, units)), new Set("b"));
  const held = (await arms(local, range(400, "later"))).filter((arm) => arm === "a").length;
  assert.ok(held > 30 && held < 130, `${held} of 400 were held out`);
  await experiment.call("rollOutArm", { arm: "b" });
  await local.flush();
  assert.deepEqual(new Set(await arms(local, range(400, "later"))), new Set("b"));
  await local.close();
});

test("traffic, overrides and aliases are as on the server", async () => {
  const line = new Line();
  const settings = { ...SETTINGS, ...LEASED, traffic: 0.3 };
  const experiment = await line.client.create("targeted", settings, { overrides: { qa: "b" } });
  const [local, units] = [await experiment.local(), [...range(199), "constructor"]];
  const entered = (await Promise.all(units.map((unit) => local.assign(unit)))).filter(({ enrolled }) => enrolled);
  assert.deepEqual(await local.assign("qa"), { arm: "b", enrolled: false, isNew: false });
  await local.flush();
  assert.ok(entered.length > 25 && entered.length < 100);
  assert.deepEqual(await counts(experiment), [entered.length, 0, 0]);
  await experiment.call("updateExperiment", { traffic: 1 });
  await local.flush();
  const served = await arms(local, units);
  await Promise.all(
    range(10).map((unit, place) => (place % 2 ? local.alias(unit, `${unit}!`) : local.alias(`${unit}!`, unit))),
  );
  const loggedIn = range(10).map((unit) => `${unit}!`);
  assert.deepEqual(await arms(local, loggedIn), served.slice(0, 10));
  await local.report("u0!", 1);
  await local.close();
  assert.deepEqual(await counts(experiment), [200, 1, 0]);
});

test("an assigner whose experiment is deleted says so, and serves the fallback", async () => {
  const line = new Line();
  await assert.rejects((await line.create()).local(), /was not created with a `lease`/);
  const experiment = await line.create(LEASED);
  await assert.rejects(experiment.local({ fallback: "z" }), { field: "fallback" });
  await assert.rejects(experiment.local({ store: new Map() as never }), { field: "store" });
  const local = await experiment.local({ fallback: "b" });
  await experiment.call("deleteExperiment", {});
  await assert.rejects(local.flush(), { code: "not_found" });
  assert.deepEqual([local.deleted, (await local.assign(1)).arm, await local.report(1, 1)], [true, "b", false]);
  assert.equal(line.warnings.filter((warning) => warning.includes("was deleted")).length, 1);
});

test("a process that forgets to close ends by itself, with its queue sent", async () => {
  const experiment = await new Line().create(LEASED);
  const program = `
    import { Client } from "./dist/src/index.js";
    const client = new Client(${JSON.stringify({ url: URL, token: TOKEN })});
    const local = await (await client.experiment("${experiment.name}")).local();
    await local.assign("ann");
    await local.report("ann", 1);`;
  const run = spawnSync(process.execPath, ["--input-type=module", "-e", program], { timeout: 60_000 });
  assert.deepEqual([run.status, String(run.stderr), await counts(experiment)], [0, "", [1, 1, 0]]);
});
