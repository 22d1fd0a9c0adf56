// What the webhooks let through of a PodCliqueSet, and what they refuse by name.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { loadAll } from "js-yaml";
import { Field } from "../dist/formats/field.js";
import { defaultSet, validate } from "../dist/workloads/admission.js";

const [, example] = loadAll(readFileSync(new URL("../examples/inference.yaml", import.meta.url), "utf8"));

function changed(change = () => {}) {
  const set = structuredClone(example);
  const { template } = set.spec;
  const [router, leader, worker] = template.cliques;
  change({ set, template, router, leader, worker, group: template.podCliqueScalingGroups[0] });
  defaultSet({ object: new Field(set) });
  return set;
}

const review = (set, old) => validate({ kind: "PodCliqueSet", object: new Field(set), oldObject: new Field(old) });

const invalid = [
  [({ set }) => (set.metadata.name = "1st"), /metadata.name: .* must start with a letter/],
  [({ set }) => (set.metadata.name = "x".repeat(40)), /longer than 45 characters/],
  [({ set }) => (set.spec.replicas = -1), /spec.replicas: expected a whole number/],
  [({ set }) => (set.spec.updateStrategy = { type: "Surge" }), /updateStrategy.type: expected one of/],
  [({ template }) => (template.terminationDelay = "4 hours"), /terminationDelay: expected a duration/],
  [({ template }) => (template.networkPackGroups = []), /networkPackGroups/],
  [({ worker }) => (worker.spec.roleName = "leader"), /leader is there twice/],
  [({ worker }) => (worker.spec.startsAfter = ["nobody"]), /startsAfter\[0\]: expected one of/],
  [({ leader }) => (leader.spec.startsAfter = ["worker"]), /wait for each other: leader, worker/],
  [({ router }) => (router.spec.minAvailable = 3), /minAvailable/],
  [({ router }) => (router.spec.podSpec.nodeName = "n"), /nodeName: it is not supported/],
  [({ router }) => (router.spec.podSpec.restartPolicy = "Never"), /restartPolicy: expected one of Always/],
  [({ worker }) => (worker.spec.podSpec.schedulerName = "other"), /all cliques need the same scheduler/],
  [({ worker }) => (worker.spec.autoScalingConfig = { maxReplicas: 4 }), /scaled with the group/],
  [({ router }) => (router.spec.autoScalingConfig = { maxReplicas: 1 }), /maxReplicas: expected a whole number from 2/],
  [({ router }) => (router.annotations = { "grove.io/mnnvl-group": "a" }), /ComputeDomains are not supported/],
  [
    ({ group, router }) => ((group.name = "router"), (router.spec.autoScalingConfig = { maxReplicas: 4 })),
    /router is there twice/,
  ],
  [({ group }) => group.cliqueNames.push("nobody"), /nobody/],
  [({ group }) => (group.topologyConstraint = { pack: {} }), /pack: expected required or preferred/],
];
for (const [change, cause] of invalid)
  test(`a new set is refused: ${cause.source}`, () => assert.throws(() => review(changed(change)), cause));

const updates = [
  ["its replicas", ({ set }) => (set.spec.replicas = 3)],
  ["an image", ({ worker }) => (worker.spec.podSpec.containers[0].image = "next")],
  ["a group's replicas", ({ group }) => (group.replicas = 3)],
  ["a minimum", ({ router }) => (router.spec.minAvailable = 1), /cliques\[router\].minAvailable/],
  ["the order of starting", ({ worker }) => delete worker.spec.startsAfter, /cliques\[worker\].spec.startsAfter/],
  ["its cliques", ({ template }) => template.cliques.shift(), /cliques\[router\]/],
  ["a level", ({ group }) => (group.topologyConstraint = { pack: { required: "block" } }), /topologyConstraint/],
];
for (const [what, change, cause] of updates) {
  test(`an update ${cause ? "may not" : "may"} change ${what}`, () => {
    const update = () => review(changed(change), changed());
    if (cause) assert.throws(update, new RegExp(`${cause.source}: it cannot be changed`));
    else assert.doesNotThrow(update);
  });
}

test("a set that got in while it was invalid may be mended in any way", () => {
  const cyclic = changed(({ leader }) => (leader.spec.startsAfter = ["worker"]));
  assert.doesNotThrow(() => review(changed(), cyclic));
});
