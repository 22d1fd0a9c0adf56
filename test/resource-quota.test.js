import assert from "node:assert/strict";
import { test } from "node:test";
import { explain, place, waitingOf } from "./support/engine.js";
import { burstable, gang, HOST, job, node, object, pod, pods } from "./support/objects.js";

const host = node("n", { has: { gpu: 8 } });
const limit = (hard, spec, status) => object("v1", "ResourceQuota", "q", { spec: { hard, ...spec }, status });
const gpus = (count, ...more) => limit({ "requests.nvidia.com/gpu": count }, ...more);
const stored = { metadata: { uid: "u" } };
const ofClass = (operator, ...values) => ({
  scopeSelector: { matchExpressions: [{ scopeName: "PriorityClass", operator, values }] },
});

const cases = [
  ["pods beyond the quota are not created", [gpus(2), pods("p", 3)], ["p-2"]],
  ["they are created in order of arrival, not of priority", [gpus(1), pod("a"), pod("b", { priority: 9 })], ["b"]],
  ["a pod that is created and not placed counts", [gpus(9), pod("a", { wants: { gpu: 9 } }), pod("b")], ["a", "b"]],
  ["running pods count", [gpus(1), pod("a", { nodeName: "n" }), pod("b")], ["b"]],
  ["finished pods do not", [gpus(1), pod("a", { nodeName: "n", status: { phase: "Succeeded" } }), pod("b")], []],
  ["a stored pod has passed it", [gpus(0), pod("a", stored)], []],
  [
    "the status counts pods that are not in the input",
    [gpus(2, {}, { used: { "requests.nvidia.com/gpu": 2 } }), pod("a")],
    ["a"],
  ],
  ["another namespace is free", [gpus(0), pod("a", { namespace: "other" })], []],
  ["a pod that asks for none of it is free", [gpus(0), pod("a", { wants: { cpu: 1 } })], []],
  ["pods are counted", [limit({ pods: 1 }), pods("p", 2)], ["p-1"]],
  ["cpu means its requests", [limit({ cpu: "1500m" }), pods("p", 2, { wants: { cpu: 1 } })], ["p-1"]],
  ["limits are counted", [limit({ "limits.memory": "3Gi" }), pods("p", 2, { wants: { memory: "2Gi" } })], ["p-1"]],
  [
    "a container must state a limit that is counted",
    [limit({ "limits.cpu": 9 }), pod("a", { containers: [burstable("c", { cpu: 1 })] })],
    ["a"],
  ],
  ["counts of other objects do not matter", [limit({ services: 0, "count/jobs.batch": 5 }), pod("a")], []],
  ["a gang that lacks its minimum waits whole", [gpus(2), job("j", 3, { required: HOST })], ["j-0", "j-1", "j-2"]],
  ["a gang starts without its surplus", [gpus(2), gang("g", 3, { min: 2 })], ["g-2"]],
  [
    "a scope of deadlines",
    [gpus(0, { scopes: ["Terminating"] }), pod("a"), pod("b", { activeDeadlineSeconds: 9 })],
    ["b"],
  ],
  [
    "a scope of service",
    [gpus(0, { scopes: ["BestEffort"] }), pod("a"), pod("b", { wants: { gpu: 1, cpu: 1 } })],
    ["a"],
  ],
  [
    "a scope of priority classes",
    [gpus(0, ofClass("In", "high")), pod("a"), pod("b", { priorityClassName: "high" })],
    ["b"],
  ],
];
for (const [name, objects, waiting] of cases)
  test(`ResourceQuota: ${name}`, async () => assert.deepEqual(waitingOf(await place([host, objects])), waiting));

test("ResourceQuota: the refusal has the figures, and does not hide that the work never fits", async () => {
  const { verdict, unplaced } = await explain("b", [
    host,
    gpus(3),
    pod("a", { wants: { gpu: 2 } }),
    pod("b", { wants: { gpu: 2 } }),
  ]);
  assert.equal(verdict, "over-quota");
  assert.match(
    unplaced[0].message,
    /ResourceQuota default\/q .* needs 2 requests.nvidia.com\/gpu, and 2 of 3 is in use/,
  );
  const huge = [host, gpus(3), pod("a", { wants: { gpu: 9 } })];
  assert.equal((await explain("a", huge)).verdict, "never-fits");
  assert.match((await place(huge)).warnings.join(), /More quota would not help/);
});
