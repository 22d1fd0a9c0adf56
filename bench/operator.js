// A gang from gated to bound, against the stock scheduler on as many plain pods: `npm run bench:operator`.
import assert from "node:assert/strict";
import { ControlPlane, program } from "../test/cluster/control-plane.js";
import { Release } from "../test/cluster/release.js";
import { BLOCK, gang, GATE, pod, pods, range, topology } from "../test/support/objects.js";
import { eventually } from "../test/support/service.js";
import { inParallel, median, secondsUntil } from "./api-server.js";
import { idleCluster, worker } from "./cluster.js";

const [NODES, PODS, ROUNDS] = [1000, 512, 5];
const plane = new ControlPlane();
const release = new Release(plane);
const UNBOUND = "/api/v1/pods?fieldSelector=spec.nodeName%3D";

/** A pod leaves the watch of unbound pods when it is bound. */
async function secondsToBind(waiting, start, options) {
  await inParallel(waiting, (item) => plane.create(item));
  await options?.settle?.();
  const seconds = await secondsUntil(plane, { path: UNBOUND, type: "DELETED", count: PODS, ...options }, start);
  await inParallel(waiting, (item) => plane.delete(item));
  return seconds;
}

/** The scheduler starts with the pods waiting, and is timed from its first binding. */
async function byStock() {
  await plane.kill("scheduler");
  const start = () => plane.runScheduler("scheduler", {}, program("kube-scheduler"));
  return secondsToBind(pods("p", PODS, { wants: worker }), start, { fromFirst: true });
}

/** Timed from the creation of the PodGroup, which is all that the gang lacks. */
async function throughGates() {
  const [group, ...members] = gang("g", PODS, { wants: worker, required: BLOCK, ...GATE });
  const isTold = ({ status }) => status.conditions[0].message.startsWith("topofit");
  const isIdle = async () =>
    assert.equal(await writes(), await new Promise((resolve) => setTimeout(resolve, 1000)).then(writes));
  const writes = () => release.metric("operator", "topofit_operator_writes_total");
  const settle = () => eventually(async () => assert.ok((await plane.list(pod("any"))).every(isTold), await isIdle()));
  const seconds = await secondsToBind(members, () => plane.create(group), { settle });
  await plane.delete(group);
  return seconds;
}

try {
  await plane.start();
  await plane.define(topology());
  await release.install({ service: { extraArgs: [] }, operator: { extraArgs: [] } });
  await inParallel(idleCluster(NODES), (item) => plane.create(item));
  for (const component of ["service", "operator"]) await release.start(component);
  const [stock, gated] = [[], []];
  for (const round of range(ROUNDS)) {
    stock.push(await byStock());
    gated.push(await throughGates());
    console.error(`round ${round + 1}: ${stock.at(-1).toFixed(2)} s, ${gated.at(-1).toFixed(2)} s`);
  }
  const [plain, ours] = [median(stock), median(gated)];
  console.log(
    `${PODS} plain pods: ${plain.toFixed(2)} s; a gated gang: ${ours.toFixed(2)} s (${(ours / plain).toFixed(2)}x)`,
  );
} finally {
  await plane.stop();
}
