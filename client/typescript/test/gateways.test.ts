import assert from "node:assert/strict";
import { test } from "node:test";

import { LEASED, Line } from "./support.js";

const FOREIGN = { type: "google.rpc.ErrorInfo", debug: { reason: "NOT_FOUND", domain: "gateway.example" } };
const ANSWERS: Record<string, () => Response> = {
  "404 in Connect's form": () => Response.json({ code: "not_found" }, { status: 404 }),
  "another's ErrorInfo": () => Response.json({ code: "not_found", details: [FOREIGN] }, { status: 404 }),
  "503 with a code of its own": () => Response.json({ code: "no_healthy_upstream" }, { status: 503 }),
  "JSON of another form": () => Response.json({ code: 5, details: "none" }, { status: 403 }),
  "500": () => new Response("oops", { status: 500 }),
  "524": () => new Response("<h1>A timeout occurred</h1>", { status: 524 }),
  "a login page": () => new Response("<form>", { status: 200 }),
  "a damaged reply": () => new Response(Uint8Array.of(10, 99), { headers: { "Content-Type": "application/proto" } }),
};

for (const [kind, answer] of Object.entries(ANSWERS)) {
  test(`after a gateway answers with ${kind}, the call is sent again and counts once`, async () => {
    const line = new Line();
    const experiment = await line.create();
    line.answers.push(answer());
    assert.ok((await experiment.next()).id);
    assert.deepEqual([line.calls.slice(1), (await experiment.status()).pulls], [["Next", "Next"], "1"]);
  });
}

test("a gateway's 404 neither deletes an assigner's experiment nor passes for a delete, however long it lasts", async () => {
  const line = new Line({ timeoutMs: 2000 });
  const experiment = await line.create(LEASED);
  const local = await experiment.local();
  line.answers.push(...Array.from({ length: 500 }, () => Response.json({ code: "not_found" }, { status: 404 })));
  await local.assign("ann");
  await local.report("ann", 1);
  const calls = [local.flush(), line.client.call("deleteExperiment", { name: "absent" })];
  await Promise.all(calls.map((call) => assert.rejects(call, { code: "unavailable", message: /HTTP 404.*not_found/ })));
  line.answers.length = 0;
  await local.close();
  assert.deepEqual([local.deleted, local.deliveries.sent, (await experiment.status()).observations], [false, 2, "1"]);
});
