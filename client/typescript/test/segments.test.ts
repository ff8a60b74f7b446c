import assert from "node:assert/strict";
import { test } from "node:test";

import { OpenFeature } from "@openfeature/server-sdk";

import type { Experiment } from "../src/index.js";
import { StopruleProvider } from "../src/openfeature.js";
import { LEASED, Line } from "./support.js";

const SEGMENTS = { segments: { device: { values: ["mobile", "desktop"] }, paid: { values: ["true"] } } };

/** Each pull's value of the attribute, in the order of issue. */
async function valuesOf(experiment: Experiment, attribute: string): Promise<unknown> {
  const { nextPageToken: pageToken } = await experiment.call("exportPulls", {});
  const column = (await experiment.call("exportPulls", { pageToken })).pulls?.segments?.[attribute];
  return column?.indexes?.map((index) => column.values?.[index]);
}

test("pulls and batches carry segments, and an odd value is other", async () => {
  const experiment = await new Line().create(SEGMENTS);
  await experiment.next({ unit: "a", segments: { device: "mobile", paid: true } });
  const devices = ["desktop", undefined, "\ud800", { kind: "tv" }];
  await experiment.nextBatch([...devices.map((device, unit) => ({ unit, segments: { device } })), { unit: "b" }]);
  assert.deepEqual(await valuesOf(experiment, "device"), ["mobile", "desktop", "other", "other", "other", "other"]);
  assert.deepEqual(await valuesOf(experiment, "paid"), ["true", "other", "other", "other", "other", "other"]);
  await assert.rejects(experiment.next({ segments: { os: "x" } }), { code: "invalid_argument", field: "segments" });
});

test("an assigner sends a unit's first segments, and refuses an undeclared attribute at once", async () => {
  const experiment = await new Line().create({ ...SEGMENTS, ...LEASED });
  const local = await experiment.local();
  await assert.rejects(local.assign("a", { segments: { toString: "x" } }), { field: "segments" });
  for (const device of ["mobile", "desktop"]) await local.assign("a", { segments: { device } });
  await local.assign("b");
  await local.close();
  assert.deepEqual(await valuesOf(experiment, "device"), ["mobile", "other"]);
});

test("the provider takes the declared attributes from the context", async () => {
  const line = new Line();
  const experiment = await line.create(SEGMENTS);
  await OpenFeature.setProviderAndWait(experiment.name, new StopruleProvider(line.client));
  const context = { targetingKey: "a", device: "desktop", email: "a@example.com" };
  await OpenFeature.getClient(experiment.name).getStringValue(experiment.name, "default", context);
  await OpenFeature.close();
  assert.deepEqual(await valuesOf(experiment, "device"), ["desktop"]);
});
