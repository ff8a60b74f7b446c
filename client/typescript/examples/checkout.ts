// A ship decision with a refund guardrail, by local assignment. Run `stoprule serve --http-api` first.

import { Client } from "@stoprule/client";

const rates = new Map([
  ["old", 0.1],
  ["new", 0.4],
]); // Unknown in real life.

const client = new Client({ url: process.env.STOPRULE_URL });
const experiment = await client.create(`checkout-${Date.now()}`, {
  arms: ["old", "new"],
  goal: { beatsControl: { control: "old", tolerance: 0.01 } },
  reward: { binary: {} },
  delta: 0.001,
  metrics: {
    refund: { reward: { binary: {} }, guardrail: { noWorseThan: { control: "old", by: 0.15, minimize: true } } },
  },
  window: "1s", // How long a user has to buy. Yours may be a week.
  grace: "2s",
  missingValue: 0,
  lease: "60s",
});

const local = await experiment.local({ fallback: "old" });
for (let user = 0; !local.result; user++) {
  const { arm } = await local.assign(user);
  if (Math.random() < (rates.get(arm) ?? 0)) {
    await local.report(user, 1);
    if (Math.random() < 0.05) await local.report(user, 1, { metric: "refund" });
  }
  if (user % 200 === 199) {
    await local.flush();
    await new Promise((resolve) => setTimeout(resolve, 200));
  }
}

const result = await experiment.wait();
console.log(`Certified: ${result.arm ?? "no arm"}. ${result.certificate?.claim ?? ""}`);
await client.close();
