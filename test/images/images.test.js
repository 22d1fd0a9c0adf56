// QUICK=1 builds the scheduler without the flags that make Go compile all of Kubernetes again.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { after, before, test } from "node:test";
import { ControlPlane, freePorts } from "../cluster/control-plane.js";
import { gang, node, pod, podGroup } from "../support/objects.js";
import { eventually } from "../support/service.js";
import { build } from "./dockerfile.js";

const folder = mkdtempSync(path.join(tmpdir(), "topofit-images-"));
const plane = new ControlPlane();
const quickly = (command) => (process.env.QUICK ? command.replace(/CGO_ENABLED=0 | -trimpath/g, "") : command);
let topofit, scheduler, address;

const start = (name, ...args) => plane.spawn(name, topofit[0], [...topofit.slice(1), name, ...args]);
async function binds(name, fields) {
  await plane.create(gang(name, 2, fields));
  const isBound = ({ metadata, spec }) => metadata.name.startsWith(name) && spec.nodeName;
  await eventually(async () => assert.equal((await plane.list(pod("any"))).filter(isBound).length, 2), 120_000).catch(
    (error) => {
      const logs = ["serve", "operator", "scheduler"].map((own) => readFileSync(plane.file(`${own}.log`), "utf8"));
      assert.fail([error.message, ...logs.map((log) => log.slice(-2000))].join("\n"));
    },
  );
}

before(async () => {
  [topofit, [scheduler]] = await Promise.all([
    build("deploy/Dockerfile", path.join(folder, "topofit")),
    build("deploy/scheduler.Dockerfile", path.join(folder, "scheduler"), quickly),
  ]);
  // What a last stage needs has to be in it.
  for (const image of ["topofit", "scheduler"]) rmSync(path.join(folder, image, "stage-0"), { recursive: true });
  await plane.start();
  await plane.define(podGroup("any", 1), { status: {} });
  await plane.create(node("n", { has: { gpu: 8 } }));
  address = `127.0.0.1:${await freePorts(1)}`;
  const kubeconfig = `--kubeconfig=${plane.kubeconfig(plane.port)}`;
  start("serve", `--listen=${address}`, kubeconfig);
  start("operator", `--server=${address}`, kubeconfig);
  const withPlugin = {
    schedulerName: "topofit",
    plugins: { multiPoint: { enabled: [{ name: "Topofit" }] } },
    pluginConfig: [{ name: "Topofit", args: { address } }],
  };
  plane.runScheduler("scheduler", { profiles: [withPlugin, { schedulerName: "default-scheduler" }] }, scheduler);
});
after(async () => {
  await plane.stop();
  rmSync(folder, { recursive: true });
});

test("the scheduler names its release of Kubernetes", () =>
  assert.match(execFileSync(scheduler, ["--version"], { encoding: "utf8" }), /v1\.\d+\.\d+\+topofit/));

test("the images' service and scheduler bind a gang", () => binds("plugin", { schedulerName: "topofit" }));

test("the image's operator lets a gated gang start", () =>
  binds("gated", { schedulingGates: [{ name: "topofit.io/placement" }] }));
