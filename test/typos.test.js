// Slips that the API server would refuse, and that a dry run must not answer in silence.
import assert from "node:assert/strict";
import { test } from "node:test";
import { InputError, place as placeInput } from "../dist/index.js";
import { place } from "./support/engine.js";
import { GATE, job, object, pod, podGroup, RACK, racks, REQUIRED } from "./support/objects.js";

const cluster = racks({ x: { a: [8] } });
const changed = (made, change) => (change(made), made);
const ownedBy = (name) => ({ ownerReferences: [{ apiVersion: "batch/v1", kind: "Job", name, controller: true }] });

const slips = [
  [job("j", 1, { spec: { paralellism: 4 } }), /paralellism is ignored \(is parallelism meant\?\) in: Job default\/j$/],
  [pod("p", { nodeSelecter: { [RACK]: "b" } }), /nodeSelecter is ignored \(is nodeSelector meant/],
  [pod("p", { nodeselector: { [RACK]: "b" } }), /nodeselector is ignored/],
  [pod("p", { containers: [{ name: "main", resource: {} }] }), /resource is ignored \(is resources meant/],
  [pod("p", { metadata: { annotation: {} } }), /annotation is ignored/],
  [changed(podGroup("g", 1), ({ spec }) => (spec.minMembers = 4)), /minMembers is ignored/],
  [pod("p", { labels: { [REQUIRED]: RACK } }), /named by an annotation, so the label is ignored in: Pod default\/p$/],
  [object("jobset.x-k8s.io/v1alpha2", "JobSets", "s"), /The kind JobSets is passed over; is JobSet meant\?/],
  [pod("p", { ...GATE, metadata: ownedBy("j") }), /since the input lacks: Job default\/j$/],
];
for (const [made, warning] of slips)
  test(`a warning: ${warning.source}`, async () => assert.match((await place([cluster, made])).warnings[0], warning));

test("real fields and the user's own keys draw none, however like others they are", async () => {
  const env = [{ name: "CPUS", valueFrom: { resourceFieldRef: { resource: "limits.cpu" } } }];
  const fields = { labels: { replica: "1" }, annotations: { sizes: "2" }, containers: [{ name: "main", env }] };
  assert.deepEqual((await place([cluster, pod("p", fields), object("v1", "Service", "s")])).warnings, []);
});

const levels = [
  [
    { "topofit.io/require-topology": RACK },
    /annotation topofit.io\/require-topology is unknown; expected topofit.io\/re/,
  ],
  [{ [REQUIRED]: "rack" }, /level rack is unknown: .* the known levels are example.com\/block, example.com\/rack, kub/],
];
for (const [annotations, reason] of levels) {
  test(`the gang waits: ${reason.source}`, async () =>
    assert.match((await place([cluster, pod("p", { annotations })])).unplaced[0].message, reason));
}

for (const options of [{ levels: RACK }, { weights: "cpu=1" }, { addNodes: ["x-a-0=2"] }, { removeNodes: "x-a-0" }]) {
  const [name] = Object.keys(options);
  test(`the library names ${name} when it is spelt as its flag is`, () =>
    assert.rejects(
      placeInput({ objects: cluster }, options),
      (error) => error instanceof InputError && error.message.includes(name),
    ));
}
