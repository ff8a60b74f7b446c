import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import { OpenFeature, ProviderStatus } from "@openfeature/server-sdk";

import { type ProviderOptions, StopruleProvider } from "../src/openfeature.js";
import { sleep } from "../src/runtime.js";
import { finish, LEASED, Line, SETTINGS, soon, WINDOW } from "./support.js";

const ANN = { targetingKey: "ann" };

async function flagsOf(line: Line, options?: ProviderOptions) {
  const domain = randomUUID();
  await OpenFeature.setProviderAndWait(domain, new StopruleProvider(line.client, options));
  return OpenFeature.getClient(domain);
}

for (const [kind, settings] of Object.entries({ local: LEASED, remote: WINDOW })) {
  test(`a ${kind} flag is an experiment, and a priced event is one conversion and some revenue`, async () => {
    const line = new Line();
    const metrics = { spend: { reward: { bounded: { high: 99 } }, missingValue: 0 } };
    const name = randomUUID();
    const experiment = await line.client.create(
      name,
      { ...SETTINGS, ...settings, metrics },
      { overrides: { qa: "b" } },
    );
    const flags = await flagsOf(line, { events: { purchase: [name, { experiment: name, metric: "spend" }] } });
    const { value, variant, reason } = await flags.getStringDetails(name, "default", { ...ANN, covariate: 2 });
    assert.deepEqual([["a", "b"].includes(value), variant, reason], [true, value, "SPLIT"]);
    assert.equal((await flags.getStringDetails(name, "default", { targetingKey: "qa" })).reason, "TARGETING_MATCH");
    line.warnings.length = 0;
    flags.track("purchase", ANN, { value: 59.9 });
    flags.track("page-view", ANN);
    flags.track("purchase", { targetingKey: "never-enrolled" }, { value: 100 });
    await OpenFeature.close();
    const status = await experiment.status();
    assert.deepEqual([status.pulls, status.observations, status.metrics?.spend?.observations], ["1", "1", "1"]);
    assert.match(line.warnings.join("\n"), /^[^\n]*an event was refused: reward: must be between 0 and 99, not 100$/);
  });

  test(`a ${kind} flag finds the experiment that takes a deleted one's name`, async () => {
    const line = new Line();
    const [first, flags] = [await line.create({ ...settings, lease: settings.lease && "1s" }), await flagsOf(line)];
    await flags.getStringValue(first.name, "default", ANN);
    await first.call("deleteExperiment", {});
    await line.client.create(first.name, { ...SETTINGS, ...settings, arms: ["x", "y"], goal: { bestArm: {} } });
    await soon(async () => ["x", "y"].includes(await flags.getStringValue(first.name, "default", ANN)));
    await line.client.close();
  });
}

test("events outlast an outage with their own time, and the provider is stale meanwhile", async () => {
  const line = new Line({ timeoutMs: 1000 });
  const experiment = await new Line().create({ ...WINDOW, window: "1s", grace: "3600s" });
  const flags = await flagsOf(line);
  await experiment.nextBatch([{ unit: "ann" }, { unit: "bob" }]);
  line.isCut = true;
  flags.track(experiment.name, ANN);
  await sleep(1100);
  flags.track(experiment.name, { targetingKey: "bob" });
  await soon(() => flags.providerStatus === ProviderStatus.STALE);
  line.isCut = false;
  await soon(() => flags.providerStatus === ProviderStatus.READY);
  await line.client.close();
  const { observations, late } = await experiment.status();
  assert.deepEqual([observations, late], ["1", "1"]);
});

test("errors give the default and their code, and a finished experiment its answer", async () => {
  const line = new Line();
  const [experiment, flags] = [await line.create(), await flagsOf(line)];
  const failures = await Promise.all([
    flags.getStringDetails("absent", "default", ANN),
    flags.getStringDetails("x".repeat(300), "default", ANN),
    flags.getBooleanDetails("absent", true, ANN),
    flags.getNumberDetails(experiment.name, 1, ANN),
    flags.getStringDetails(experiment.name, "default"),
    flags.getStringDetails(experiment.name, "default", { ...ANN, covariate: "high" }),
    (await flagsOf(new Line({ token: "token-for-tests-read" }))).getStringDetails(experiment.name, "default", ANN),
  ]);
  assert.deepEqual(
    failures.map(({ errorCode }) => errorCode),
    [
      ...Array<string>(3).fill("FLAG_NOT_FOUND"),
      "TYPE_MISMATCH",
      "TARGETING_KEY_MISSING",
      "INVALID_CONTEXT",
      "GENERAL",
    ],
  );
  await finish(experiment);
  const { value, reason } = await flags.getStringDetails(experiment.name, "default", ANN);
  assert.deepEqual([value, reason], ["b", "STATIC"]);
});
