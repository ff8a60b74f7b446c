import assert from "node:assert/strict";
import { test } from "node:test";

import { create, type DescMessage, fromBinary, type MessageInitShape, toBinary } from "@bufbuild/protobuf";

import { NextResponseSchema, ReportResponseSchema } from "../src/gen/stoprule/v1/pulls_pb.js";
import { GetExperimentResponseSchema } from "../src/gen/stoprule/v1/service_pb.js";
import { GoalSchema } from "../src/gen/stoprule/v1/settings_pb.js";
import { Line } from "./support.js";

const LATER = 777 as never;
const FIELD_999 = [0xba, 0x3e, 0x00];

function reply<D extends DescMessage>(schema: D, fields: MessageInitShape<D>, ...more: number[]): Response {
  const body = Uint8Array.of(...toBinary(schema, create(schema, fields)), ...more);
  return new Response(body, { headers: { "Content-Type": "application/proto" } });
}

test("a value from a later server is an error that names its field and says to upgrade", async () => {
  const line = new Line();
  const experiment = await line.create();
  const [attach, status] = [() => line.client.experiment(experiment.name), () => experiment.status()];
  const goal = fromBinary(GoalSchema, Uint8Array.from(FIELD_999));
  const metrics = { spend: { combine: LATER } };
  const wait = { case: "wait", value: { reason: LATER } } as const;
  const cases: [string, Response, () => Promise<unknown>][] = [
    ["experiment.state", reply(GetExperimentResponseSchema, { experiment: { state: LATER } }), status],
    [
      "experiment.result.outcome",
      reply(GetExperimentResponseSchema, { experiment: { result: { outcome: LATER } } }),
      status,
    ],
    ["settings.goal", reply(GetExperimentResponseSchema, { experiment: { settings: { goal } } }), attach],
    ["settings.metrics.combine", reply(GetExperimentResponseSchema, { experiment: { settings: { metrics } } }), attach],
    ["reason", reply(NextResponseSchema, { reply: wait }), () => experiment.next()],
    ["fate", reply(ReportResponseSchema, { fate: LATER }), () => experiment.report({ unit: "ann", reward: 1 })],
  ];
  for (const [field, answer, call] of cases) {
    line.answers.push(answer);
    await assert.rejects(call(), { field, message: /is not a value that this release knows; upgrade stoprule/ });
  }
});

test("an unknown field in a reply is passed over", async () => {
  const line = new Line();
  const experiment = await line.create();
  line.answers.push(reply(GetExperimentResponseSchema, { experiment: { name: "later" } }, ...FIELD_999));
  assert.equal((await experiment.status()).name, "later");
});
