// Creating a set of 1,000 pods, against posting the same objects directly: `npm run bench:workloads [MANIFEST]`.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { load } from "js-yaml";
import { ControlPlane } from "../test/cluster/control-plane.js";
import { Release } from "../test/cluster/release.js";
import { object, range } from "../test/support/objects.js";
import { eventually } from "../test/support/service.js";
import { inParallel, median, secondsUntil } from "./api-server.js";

const [PODS, ROUNDS] = [1000, 3];
const podSpec = { containers: [{ name: "main", image: "app", resources: { requests: { memory: "1Mi" } } }] };
const cliques = [{ name: "worker", spec: { roleName: "worker", replicas: 2, podSpec } }];
const set = process.argv[2]
  ? load(readFileSync(process.argv[2], "utf8"))
  : object("grove.io/v1alpha1", "PodCliqueSet", "large", { spec: { replicas: PODS / 2, template: { cliques } } });
const KINDS = [
  ["grove.io/v1alpha1", "PodClique"],
  ["v1", "Service"],
  ["scheduler.grove.io/v1alpha1", "PodGang"],
  ["v1", "Pod"],
];

const plane = new ControlPlane();
const release = new Release(plane);
const writes = () => release.metric("operator", "topofit_operator_writes_total");
const listed = async () =>
  (await Promise.all(KINDS.map((kind) => plane.list(object(...kind, "any")))))
    .flat()
    .filter(({ metadata }) => metadata.ownerReferences);
/** Until there are as many of each kind as the set has. */
const secondsToCreate = async (start) => {
  let started;
  const counts = [
    ["/api/v1/pods?x=", PODS],
    ["/apis/scheduler.grove.io/v1alpha1/podgangs?x=", set.spec.replicas],
  ];
  return Math.max(
    ...(await Promise.all(
      counts.map(([path, count]) =>
        secondsUntil(plane, { path, type: "ADDED", count }, () => (started ??= sleep(50).then(start))),
      ),
    )),
  );
};

try {
  await plane.start();
  await release.install({ operator: { workloads: true, extraArgs: [] } });
  await release.start("service");
  const [direct, operated] = [[], []];
  for (const round of range(ROUNDS)) {
    await release.start("operator");
    operated.push(await secondsToCreate(() => plane.create(set)));
    await eventually(async () => assert.equal(await writes(), await sleep(6000).then(writes)), 120_000);
    const objects = await listed();
    await plane.delete(set);
    await eventually(() => assert.rejects(release.get(set)));
    await plane.kill("operator");
    await inParallel(objects, (item) => plane.delete(item));

    const bare = objects.map(
      ({ status: _status, metadata: { name, namespace, labels, annotations, ownerReferences }, ...rest }) => ({
        ...rest,
        metadata: { name, namespace, labels, annotations, ownerReferences },
      }),
    );
    direct.push(await secondsToCreate(() => inParallel(bare, (item) => plane.create(item))));
    await inParallel(objects, (item) => plane.delete(item));
    console.error(
      `round ${round + 1}: ${direct.at(-1).toFixed(2)} s, ${operated.at(-1).toFixed(2)} s, ${objects.length} objects`,
    );
  }
  const [floor, ours] = [median(direct), median(operated)];
  console.log(
    `posted directly: ${floor.toFixed(2)} s; by the operator: ${ours.toFixed(2)} s (${(ours / floor).toFixed(2)}x), and then no writes`,
  );
} finally {
  await plane.stop();
}
