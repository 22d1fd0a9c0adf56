// What the first release stored, as `upgrade/record.js` recorded it, in the hands of today's service and operator.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { withConfiguration } from "../dist/cli/configuration.js";
import { readPlacement } from "../dist/formats/placement-annotation.js";
import { timestamp } from "../dist/kube/objects.js";
import { pinOf } from "../dist/operator/placement/pods.js";
import { Api } from "./stress/api.js";
import { Network } from "./stress/processes.js";
import { calmTimeline } from "./stress/timeline.js";
import { node, RACK, zoneReport } from "./support/objects.js";

const fileNamed = (name) => fileURLToPath(new URL(`upgrade/${name}`, import.meta.url));
const recorded = JSON.parse(readFileSync(fileNamed("a945281.json"), "utf8"));
const podsIn = (objects) => objects.filter(({ kind }) => kind === "Pod");

/** Beside a node that the gang would rather have if it were placed anew. Pinned pods are bound and start. */
async function carryOn(objects) {
  const time = calmTimeline();
  const [api, errors] = [new Api(time), []];
  const network = new Network(time, api);
  const snug = [node("m", { has: { gpu: 8 }, labels: { [RACK]: "b" } }), zoneReport("m", [{ gpu: 4 }, { gpu: 4 }])];
  for (const own of [...objects, ...snug]) api.create(own);
  network.startService();
  network.startOperator((error) => errors.push(error));
  time.every(3000, () => {
    const status = { phase: "Running", startTime: timestamp(time.now()) };
    for (const pod of api.list("Pod"))
      if (pinOf(pod) && !pod.spec.nodeName) api.patch(pod, { spec: { nodeName: pinOf(pod) }, status });
  });
  await time.pass(20_000);
  assert.deepEqual([errors, api.list("ConfigMap"), network.service.status().reservations], [[], [], []]);
  return api.list("Pod").map(({ spec }) => spec.nodeName);
}

test("a stored plan is carried out, where a new one would differ", async () => {
  assert.deepEqual(await carryOn(recorded.planned), ["n", "n", "n", "n"]);
  assert.deepEqual(await carryOn(recorded.planned.filter(({ kind }) => kind !== "ConfigMap")), ["m", "m", "m", "m"]);
});

test("a gang that was pinned in part is completed", async () => {
  assert.deepEqual(new Set(podsIn(recorded.halfway).map(pinOf)), new Set(["n", undefined]));
  assert.deepEqual(await carryOn(recorded.halfway), ["n", "n", "n", "n"]);
});

test("a placement annotation still gives its score and its link to the next pod", () => {
  const pods = podsIn(recorded.halfway);
  const { score, next } = readPlacement(pods.find(pinOf).metadata.annotations);
  assert.deepEqual([score, pods.some(({ metadata }) => metadata.uid === next)], [1, true]);
});

test("every key of a configuration means what it did", async () => {
  const now = JSON.parse(JSON.stringify(await withConfiguration({ config: fileNamed("configuration.yaml") })));
  for (const [key, value] of Object.entries(recorded.configuration)) assert.deepEqual(now[key], value, key);
});
