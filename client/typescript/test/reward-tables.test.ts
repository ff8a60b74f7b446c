import assert from "node:assert/strict";
import { test } from "node:test";

import { bucket } from "../src/hash.js";
import { type Reward, tables } from "../src/reward-tables.js";
import { LEASED, Line, range } from "./support.js";

const METRICS = [undefined, "spend", "visits"];

test("an assigner sends the metrics of its events in one call", async () => {
  const [line, eventTime] = [new Line(), new Date(Date.now() + 500)];
  const metric = { reward: { bounded: { high: 9 } }, missingValue: 0 };
  const experiment = await line.create({ ...LEASED, metrics: { spend: metric, visits: metric } });
  const local = await experiment.local();
  for (const unit of range(50)) {
    await local.assign(unit);
    for (const [value, metric] of METRICS.entries()) await local.report(unit, value, { metric, eventTime });
  }
  await local.close();
  assert.equal(line.calls.filter((method) => method === "ReportBatch").length, 1);
  assert.deepEqual([local.deliveries.sent, local.deliveries.queued, local.deliveries.rejected], [200, 0, 0]);
  const { observations, metrics } = await experiment.status();
  assert.deepEqual([observations, metrics?.spend?.observations, metrics?.visits?.observations], ["50", "50", "50"]);
});

test("each value is in one table, in its order and with its time", () => {
  let widest = 0;
  for (const seed of range(500)) {
    const rewards = range(bucket(seed, "") % 30).map((key, value): Reward => {
      const draw = (what: string, count: number) => bucket(seed, key + what) % count;
      const time = new Date([1, 2, 1000][draw("time", 3)] ?? 0);
      return { unit: String(draw("unit", 8)), value, time, metric: METRICS[draw("metric", 3)] };
    });
    const [found, sent] = [tables(rewards), [] as Reward[]];
    for (const table of found) {
      assert.equal(new Set(table.map(({ values }) => JSON.stringify([...values.keys()].sort()))).size, 1);
      for (const { unit, values, time } of table) {
        widest = Math.max(widest, values.size);
        for (const [metric, value] of values) {
          const own = rewards[value]?.time ?? assert.fail();
          assert.ok([0, 1].includes(own.getTime() - time.getTime()));
          sent.push({ unit, value, time: own, metric });
        }
      }
    }
    const key = ({ unit, metric = "" }: Reward) => unit + metric;
    const sorted = (all: Reward[]) => all.toSorted((one, other) => key(one).localeCompare(key(other)));
    assert.deepEqual(sorted(sent), sorted(rewards));
    assert.ok(found.length <= 2 * METRICS.length);
  }
  assert.equal(widest, 3);
});
