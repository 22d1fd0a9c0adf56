// Teams on a control plane: the chart gates plain pods, which then start by their teams' shares.
import assert from "node:assert/strict";
import { test } from "node:test";
import { object, pod, racks } from "../support/objects.js";
import { team } from "../support/queues.js";
import { ChartRig } from "./chart-rig.js";
import { NAMESPACE } from "./release.js";

const queues = { teams: [team("a"), team("b")], gateEveryPod: true, halfLife: "10m", minRuntime: "1h" };
const rig = new ChartRig({ values: { service: { config: { queues } } } });
const { plane, release } = rig;

function podOf(name) {
  const made = pod(name, { labels: { team: name[0] } });
  made.spec.containers[0].image = "example.com/app";
  return made;
}
const isRunning = ({ status }) => status.phase === "Running";
const running = (...names) =>
  rig.eventually(async () =>
    assert.deepEqual(
      (await rig.pods()).filter(isRunning).map(({ metadata }) => metadata.name),
      names,
    ),
  );
const isToldOf = (name, wanted) =>
  rig.eventually(async () => {
    const told = (await rig.events("FailedScheduling")).filter(({ involvedObject }) => involvedObject.name === name);
    const { conditions = [] } = (await release.get(podOf(name))).status;
    assert.match([...told, ...conditions].map(({ message }) => message).join(), wanted);
  });

test("room goes to the team that is behind, and past use is stored when the leader stops", async () => {
  const [first] = (await rig.create(racks({ x: { a: [1, 1] } }), podOf("a0"), podOf("a1"))).slice(-2);
  await running("a0", "a1");
  for (const [name, position] of [
    ["a2", 1],
    ["a3", 2],
    ["b0", 1],
  ]) {
    await rig.create(podOf(name));
    await isToldOf(name, new RegExp(`position ${position} in Team ${name[0]}`));
  }
  await plane.delete(first);
  await running("a1", "b0");

  await plane.kill("service", "SIGTERM");
  const { data } = await release.get(object("v1", "ConfigMap", "topofit-service-past-use", { namespace: NAMESPACE }));
  assert.ok(JSON.parse(data["past-use.json"]).queues["Team a"]["nvidia.com/gpu"] > 0);
  await release.start("service");
  assert.doesNotMatch(release.logOf("service"), /past use/);
});
