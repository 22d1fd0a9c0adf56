// Damaged input either works or is refused as bad input. `npm run test:stress` caps the heap, and each test its time.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import fc from "fast-check";
import { loadAll } from "js-yaml";
import { answerReview } from "../../dist/controller/admission.js";
import { readAlibabaList } from "../../dist/formats/alibaba.js";
import { Inventory } from "../../dist/formats/inventory.js";
import { readLoadReport } from "../../dist/formats/sharing/load-report.js";
import { InputError } from "../../dist/model/errors.js";
import { parseQuantity } from "../../dist/model/quantity.js";
import { optIn } from "../../dist/operator/webhook/opt-in.js";
import { defaultSet, validate } from "../../dist/workloads/admission.js";
import { place } from "../support/engine.js";
import { serviceOn } from "../support/in-process.js";
import {
  disruptionBudget,
  gang,
  HOST,
  job,
  pod,
  podGang,
  quota,
  RACK,
  racks,
  watcherReport,
  zoneReport,
} from "../support/objects.js";
import { holdsFor, listOf } from "../support/property.js";

const example = (name) => readFileSync(new URL(`../../examples/${name}`, import.meta.url));
const selector = { matchLabels: { app: "x" }, matchExpressions: [{ key: "a", operator: "NotIn", values: ["b"] }] };
const ruled = pod("ruled", {
  annotations: { "gpu-fraction": "0.5" },
  wants: { cpu: 1, memory: "1Gi" },
  tolerations: [{ key: "k", operator: "Exists" }],
  topologySpreadConstraints: [
    { maxSkew: 1, topologyKey: RACK, whenUnsatisfiable: "DoNotSchedule", labelSelector: selector },
  ],
  affinity: {
    nodeAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: {
        nodeSelectorTerms: [{ matchExpressions: [{ key: RACK, operator: "In", values: ["a"] }] }],
      },
    },
    podAntiAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: HOST, labelSelector: selector }],
    },
  },
});
const cluster = [racks({ x: { a: [4, 4] } }), zoneReport("x-a-0", [{ gpu: 2 }, { gpu: 2 }])].flat();
const [binding, set] = loadAll(example("inference.yaml").toString());
const work = [
  ruled,
  gang("g", 2, { required: RACK }),
  job("j", 2, { required: RACK }),
  podGang("pg", { roles: [{ name: "w", count: 2 }] }),
  binding,
  set,
];

const oddity = fc.oneof(
  fc.constantFrom(
    null,
    undefined,
    -1,
    0,
    1.5,
    2 ** 31,
    1e300,
    "",
    "__proto__",
    "constructor",
    "1e999",
    "9".repeat(40),
    true,
    [],
    [[]],
    [null],
    {},
  ),
  fc.jsonValue({ maxDepth: 2 }),
);

function damaged(value) {
  const sound = JSON.stringify(value);
  const pathsOf = (inner, path) =>
    typeof inner === "object" && inner
      ? Object.keys(inner).flatMap((key) => [[...path, key], ...pathsOf(inner[key], [...path, key])])
      : [];
  return listOf(fc.tuple(fc.constantFrom(...pathsOf(JSON.parse(sound), [])), oddity), 1, 2).map((changes) => {
    const copy = JSON.parse(sound);
    for (const [path, odd] of changes) {
      const owner = path.slice(0, -1).reduce((inner, key) => inner?.[key], copy);
      if (typeof owner === "object" && owner) owner[path.at(-1)] = structuredClone(odd);
    }
    return JSON.parse(JSON.stringify(copy));
  });
}

const torn = (bytes) =>
  listOf(
    fc.tuple(
      fc.nat(bytes.length),
      fc.nat(8),
      fc.oneof(fc.uint8Array({ maxLength: 4 }), fc.constantFrom(..."\"'[]{}&*!,;:\n\t-e.").map(Buffer.from)),
    ),
    1,
    4,
  ).map((edits) =>
    edits.reduce((text, [at, cut, put]) => Buffer.concat([text.subarray(0, at), put, text.subarray(at + cut)]), bytes),
  );

function fuzz(name, count, arbitrary, use) {
  const attempt = (input) =>
    (async () => use(input))().then(
      () => {},
      (error) => (error instanceof InputError ? undefined : Promise.reject(error)),
    );
  test(name, { timeout: 120_000 }, () => holdsFor(count, arbitrary, attempt));
}

fuzz("quantities", 20_000, fc.string({ unit: fc.constantFrom(..."0199..eE+-KMGiumn "), maxLength: 200 }), (text) => {
  if (Number.isNaN(parseQuantity(text, "cpu"))) throw new Error("not a number");
});
fuzz(
  "objects and their selectors",
  3000,
  fc.tuple(
    damaged(
      [
        cluster,
        work,
        quota("default", { gpu: 9, cpu: 9, memory: "9Gi" }),
        disruptionBudget({}, { minAvailable: "50%" }),
      ].flat(2),
    ),
    fc.boolean(),
  ),
  ([objects, preempt]) => place(objects, { preempt, strategy: preempt ? undefined : "least-fragmentation" }),
);
fuzz(
  "YAML and JSON text",
  3000,
  fc.oneof(torn(example("inference.yaml")), torn(Buffer.from(JSON.stringify({ kind: "List", items: cluster })))),
  (bytes) => new Inventory().addText(bytes, "text"),
);
fuzz("traces", 2000, torn(example("trace/pods.csv").subarray(0, 400)), (bytes) =>
  new Inventory().add(readAlibabaList(bytes)),
);
fuzz("load reports", 1000, damaged(watcherReport({ a: [1, 2, 3] })), readLoadReport);

const live = await serviceOn(cluster);
fuzz("pods in a call", 2000, damaged(ruled), (one) => live.reserve(one, { reserve: false, preempt: true }));
const reviewOf = (object) => ({ request: { uid: "u", kind: { kind: object.kind }, object, oldObject: object } });
fuzz("admission reviews", 3000, fc.oneof(...[set, binding, job("j", 1), ruled].map(reviewOf).map(damaged)), (body) => {
  for (const admit of [defaultSet, validate, (review) => optIn(review, [])]) answerReview(body, admit);
});

test("a review whose old object is no object is refused", () => {
  assert.equal(answerReview({ request: { ...reviewOf(set).request, oldObject: 1 } }, validate).response.allowed, false);
});
