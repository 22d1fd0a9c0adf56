// The recipes' kubectl commands, against the installed chart. Kubeflow's and Kueue's own controllers do not run here.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { loadAll } from "js-yaml";
import { job, pod, podGang, RACK } from "../support/objects.js";
import { ChartRig } from "./chart-rig.js";
import { program } from "./control-plane.js";

const cwd = fileURLToPath(new URL("../..", import.meta.url));
const objectsIn = (file) => loadAll(readFileSync(`${cwd}/examples/${file}.yaml`, "utf8"));
const sections = readFileSync(`${cwd}/docs/recipes.md`, "utf8").split(/^## /m).slice(1);
const [pytorchJob] = objectsIn("recipes/pytorchjob");
const rig = new ChartRig({
  controllers: ["resource-claim-controller"],
  async prepare(plane) {
    const custom = [podGang("any", { roles: [] })[0], pytorchJob, ...objectsIn("recipes/kueue-queues")];
    for (const example of custom) await plane.define(example);
  },
});
const { plane, release } = rig;

const gpuNodes = () => rig.create(objectsIn("gpu-cluster/nodes").filter(({ kind }) => kind === "Node"));
const runsOn = (wanted) =>
  rig.eventually(async () => {
    const { items } = await plane.request("GET", "/api/v1/pods");
    const running = items.filter(({ status }) => status.phase === "Running");
    assert.match(
      running
        .map(({ spec }) => spec.nodeName)
        .sort()
        .join(" "),
      wanted,
    );
  }, 60_000);

/** By heading. `run` runs the section's commands. */
const recipes = {
  async "A PyTorchJob in one rack"(run) {
    await run();
    for (const { template } of Object.values((await release.get(pytorchJob)).spec.pytorchReplicaSpecs))
      assert.deepEqual(template.spec.schedulingGates, [{ name: "topofit.io/placement" }]);
  },
  async "Under Kueue"(run) {
    await gpuNodes();
    await run();
    await runsOn(/^(gpu-..)( \1){3}$/);
  },
  async "NVLink domains with DRA"(run) {
    await rig.create(objectsIn("dra/cluster"));
    await run();
    await runsOn(/^gb-b1 gb-b2$/);
    await plane.delete({ ...job("train", 1), metadata: { name: "train", namespace: "lab" } });
    await runsOn(/^$/);
  },
  async "A DPDK pod"(run) {
    await rig.create(objectsIn("recipes/dpdk-nodes"));
    await run();
    await runsOn(/^edge-2$/);
    assert.match((await release.get(pod("router"))).metadata.annotations["topofit.io/placement"], /"dpdk":\[1\]/);
  },
  async "Freeing a rack"(run) {
    await gpuNodes();
    const preference = { matchExpressions: [{ key: RACK, operator: "In", values: ["r2"] }] };
    const nodeAffinity = { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, preference }] };
    await rig.create(job("batch", 1, { required: RACK, affinity: { nodeAffinity } }));
    await runsOn(/^gpu-b.$/);
    await run();
    await runsOn(/^gpu-a.$/);
  },
};

for (const section of sections) {
  const [heading] = section.split("\n");
  test(heading, () =>
    recipes[heading](async () => {
      const env = { HOME: plane.folder, KUBECONFIG: plane.kubeconfig(plane.port) };
      for (const [, line] of section.matchAll(/^kubectl (.*)$/gm))
        await promisify(execFile)(program("kubectl"), line.split(" "), { cwd, env });
    }),
  );
}
