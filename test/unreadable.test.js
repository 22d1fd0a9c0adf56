// A stored pod that cannot be read whole affects only itself and its gang.
import assert from "node:assert/strict";
import { test } from "node:test";
import { explain, nodesOf, place } from "./support/engine.js";
import { serviceOn } from "./support/in-process.js";
import { gang, inGroup, node, pod, pods, range, zoneReport } from "./support/objects.js";

const many = Object.fromEntries(range(40, (index) => [`example.com/r${index}`, 1]));
const terms = [{ matchExpressions: [{ key: "cuda", operator: "Gt", values: ["11.8"] }] }];
const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: terms } } };
const stored = (name, fields) => pod(name, { ...fields, metadata: { uid: name } });
const machine = node("n", { has: { gpu: 2, ...many } });

const RULES = [
  ["a comparison with a fraction", { affinity }, /Gt needs one whole number/],
  ["too many kinds of resource", { wants: { gpu: 1, ...many } }, /25 kinds of resource/],
];
const SHARE = [
  "a share in percent",
  { annotations: { "gpu-fraction": "50%" }, wants: { cpu: 1 } },
  /gpu-fraction.*"50%"/,
];

for (const [name, fields, cause] of RULES) {
  const odd = stored("odd", { ...fields, nodeName: "n" });

  test(`a running pod with ${name} holds its request and no more`, async () => {
    const result = await place([machine, odd, pods("p", 2)]);
    assert.deepEqual(nodesOf(result), { "p-0": "n", "p-1": null });
    assert.match(result.warnings.join(), cause);
    const { fits } = await serviceOn([machine, odd]);
    assert.deepEqual([await fits(pod("p")), await fits(pod("p", { wants: { gpu: 2 } }))], [true, false]);
  });

  test(`a running pod with ${name} can be evicted, and is followed to its zone`, async () => {
    const urgent = pod("urgent", { wants: { gpu: 2 }, priority: 9 });
    const { evictions } = await place([machine, zoneReport("n", [{ gpu: [2, 1], ...many }]), odd, urgent], {
      preempt: true,
    });
    assert.deepEqual(
      evictions.map(({ pod }) => pod),
      ["default/odd"],
    );
    const { bind, fits } = await serviceOn([machine, zoneReport("n", [{ gpu: 2, ...many }])]);
    await bind(odd);
    assert.deepEqual([await fits(pod("p")), await fits(pod("p", { wants: { gpu: 2 } }))], [true, false]);
  });
}

for (const [name, fields, cause] of [...RULES, SHARE]) {
  test(`a stored pending pod with ${name} is refused with its gang, and others are placed`, async () => {
    const [group, sibling] = gang("g", 1);
    const [lone, member] = [stored("lone", fields), stored("member", { ...fields, labels: inGroup("g") })];
    const { reserve } = await serviceOn([machine, group]);
    const work = [lone, member, sibling, pod("fine")];
    for (const result of [await place([machine, group, work]), await reserve(work)]) {
      assert.deepEqual(nodesOf(result), { lone: null, member: null, "g-0": null, fine: "n" });
      for (const { message } of result.unplaced) assert.match(message, cause);
      assert.match(result.warnings.join(), /cannot be read is not placed.*default\/lone/);
    }
    assert.equal((await explain("lone", [machine, lone])).verdict, "unsupported");
  });

  test(`a manifest with ${name} is the user's mistake`, () =>
    assert.rejects(place([machine, pod("p", fields)]), cause));
}
