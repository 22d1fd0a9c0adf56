// The recipes' commands for a cluster, against the installed chart. Kubeflow's and Kueue's own controllers do not run here.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { loadAll } from "js-yaml";
import { job, node, pod, podGang, RACK, topology } from "../support/objects.js";
import { BIN } from "../support/service.js";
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

/** By heading. `run` runs the section's commands, and repeats one until it prints what is given for its verb. */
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
  async "Finding out why a gang waits"(run) {
    const inRack = (name, spec) => node(name, { has: { gpu: 10 }, labels: { [RACK]: "r1" }, spec });
    await rig.create(topology([RACK]), inRack("gpu-a1", { unschedulable: true }), inRack("gpu-a2"));
    await run({ get: /default\/my-job needs 10 pods in one/, explain: /^- Uncordon .*gpu-a1/m });
    await runsOn(/^(gpu-a. ?){10}$/);
  },
};

for (const section of sections) {
  const [heading] = section.split("\n");
  test(heading, () =>
    recipes[heading](async (outputs = {}) => {
      const env = { HOME: plane.folder, KUBECONFIG: plane.kubeconfig(plane.port) };
      for (const [, name, line] of section.matchAll(/^(kubectl|npx topofit) (.*)$/gm)) {
        const args = line.split(" ");
        const [file, ...first] = name === "kubectl" ? [program(name)] : [process.execPath, BIN];
        const run = () =>
          promisify(execFile)(file, [...first, ...args], { cwd, env }).catch((error) =>
            // That is the status of work which is not placed.
            error.code === 3 ? error : Promise.reject(error),
          );
        const wanted = outputs[args[0]];
        await (wanted ? rig.eventually(async () => assert.match((await run()).stdout, wanted), 60_000) : run());
      }
    }),
  );
}
