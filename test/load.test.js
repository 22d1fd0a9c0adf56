import assert from "node:assert/strict";
import { test } from "node:test";
import { readLoadReport } from "../dist/formats/sharing/load-report.js";
import { kernel, snapshotOf } from "./support/engine.js";
import { burstable, node, pod, watcherReport } from "./support/objects.js";

async function scores(strategy, report, { resources = { requests: { cpu: "300m" } }, others = [] } = {}) {
  const nodes = ["a", "b", "c"].map((name) => node(name, { has: { cpu: 2, memory: "2Gi" } }));
  const settings = { strategy, loadReport: report && readLoadReport(report) };
  const { view, queue } = snapshotOf(
    [nodes, others, pod("p", { containers: [{ name: "main", resources }] })],
    settings,
  );
  const session = view.session(queue);
  const { feasible } = await session.ask(kernel, session.rank(queue[0].first, []));
  return feasible.toSorted((a, b) => a.name.localeCompare(b.name)).map(({ score }) => Math.round(score));
}

const resident = (nodeName, cpu) => pod(`on-${nodeName}`, { nodeName, containers: [burstable("main", { cpu })] });

test("target-load-packing peaks at the target", async () => {
  assert.deepEqual(await scores("target-load-packing", watcherReport({ a: [10], b: [60], c: [0] })), [89, 12, 74]);
});

test("the metrics API's amounts give the same scores", async () => {
  const items = Object.entries({ a: "200m", b: "1200000000n", c: "0" }).map(([name, cpu]) => ({
    metadata: { name },
    usage: { cpu },
  }));
  assert.deepEqual(await scores("target-load-packing", { items }), [89, 12, 74]);
});

test("requests stand in for a node that is not measured", async () => {
  const others = [resident("a", "200m"), resident("b", "1200m")];
  assert.deepEqual(await scores("target-load-packing", undefined, { others }), [89, 12, 74]);
});

test("load-variation-risk-balancing takes the worse of CPU and memory", async () => {
  const report = watcherReport({ a: [15, 0, 0], b: [15, 20, 0], c: [15, 0, 80] });
  assert.deepEqual(await scores("load-variation-risk-balancing", report), [85, 75, 60]);
});

test("low-risk-over-commitment weighs the limits and the load", async () => {
  // The limit risk is (3 - 2) / (3 - 1) on a, and (4 - 2) / (4 - 2) elsewhere. c also uses more than it requests.
  const resources = { requests: { cpu: 1 }, limits: { cpu: 3 } };
  const others = [resident("b", 1), resident("c", 1)];
  const report = watcherReport({ a: [0], b: [25], c: [75] });
  assert.deepEqual(await scores("low-risk-over-commitment", report, { resources, others }), [75, 50, 0]);
});

test("what is no report is refused", () => {
  assert.throws(() => readLoadReport({ data: {} }), /expected a load-watcher's data.NodeMetricsMap/);
  assert.throws(() => readLoadReport(watcherReport({ a: ["high"] })), /a.metrics\[0\].value.*a number/);
});
