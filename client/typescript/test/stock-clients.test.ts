// The server, as Connect's and OpenFeature's own clients find it.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import { Code, ConnectError, createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { OFREPProvider } from "@openfeature/ofrep-provider";
import { OpenFeature } from "@openfeature/server-sdk";

import { Fate } from "../src/gen/stoprule/v1/pulls_pb.js";
import { ExperimentService } from "../src/gen/stoprule/v1/service_pb.js";
import { Line, SETTINGS, URL } from "./support.js";

const headers = { Authorization: "Bearer token-for-tests-report" };

for (const useBinaryFormat of [false, true]) {
  test(`connect-web calls in ${useBinaryFormat ? "binary" : "JSON"}`, async () => {
    const stub = createClient(ExperimentService, createConnectTransport({ baseUrl: URL, useBinaryFormat }));
    const [{ name }, options] = [await new Line().create(), { headers, timeoutMs: 60_000 }];
    const { reply } = await stub.next({ name, requestId: "r" }, options);
    assert.equal(reply.case, "assigned");
    const { pullId } = reply.value;
    assert.equal((await stub.report({ name, pullId, reward: 0 }, options)).fate, Fate.ACCEPTED);
    await assert.rejects(stub.next({ name }), { code: Code.Unauthenticated });
    await assert.rejects(stub.report({ name, pullId, reward: 7 }, options), (error) => {
      const { code, details } = ConnectError.from(error);
      const detail = details.find((each) => "type" in each && each.type === "google.rpc.BadRequest");
      return code === Code.InvalidArgument && Buffer.from(detail?.value as Uint8Array).includes("reward");
    });
  });
}

test("the OFREP provider gets the unit's arm, and each error's code", async () => {
  const experiment = await new Line().client.create(`shop é/${randomUUID()}`, SETTINGS);
  await OpenFeature.setProviderAndWait(new OFREPProvider({ baseUrl: URL, headers }));
  const [flags, ann] = [OpenFeature.getClient(), { targetingKey: "ann" }];
  const { value, reason } = await flags.getStringDetails(experiment.name, "default", ann);
  const { arm, isNew } = await experiment.next({ unit: "ann" });
  assert.deepEqual([value, reason, isNew], [arm, "SPLIT", false]);
  assert.equal((await flags.getStringDetails("absent", "default", ann)).errorCode, "FLAG_NOT_FOUND");
  assert.equal((await flags.getStringDetails(experiment.name, "default")).errorCode, "TARGETING_KEY_MISSING");
});
