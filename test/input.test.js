import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { after, test } from "node:test";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { dump } from "js-yaml";
import { readAlibabaList } from "../dist/formats/alibaba.js";
import { NOT_EXPANDED } from "../dist/formats/inventory.js";
import { InputError, Topofit } from "../dist/index.js";
import { nodesOf, place } from "./support/engine.js";
import { gang, node, object, pod, podGang, RACK, racks, range, template, zoneReport } from "./support/objects.js";
import { holdsFor } from "./support/property.js";

const topofit = new Topofit({ workers: 1 });
const folder = mkdtempSync(path.join(tmpdir(), "topofit-"));
after(() => Promise.all([topofit.close(), rmSync(folder, { recursive: true })]));

const read = (text) => topofit.place({ text });
const objects = JSON.parse(
  JSON.stringify([
    ...racks({ x: { a: [4] } }),
    zoneReport("x-a-0", [{ gpu: 1 }, { gpu: 3 }]),
    ...gang("g", 2, { required: RACK }),
  ]),
);
const list = { apiVersion: "v1", items: objects, kind: "List" };
const yaml = objects.map((item) => dump(item)).join("---\n");
const json = JSON.stringify(list, null, 2);
const typedLists = objects.map(({ apiVersion, kind, ...item }) =>
  JSON.stringify({ kind: `${kind}List`, apiVersion, items: [item] }),
);
const padding = range(3000, (i) => object("v1", "ConfigMap", `c${i}`, { data: { text: `é"],[{\\`.repeat(100) } }));

const spellings = {
  "YAML documents": yaml,
  "YAML with empty documents and comments": `# dump\n---\n---\n${yaml}...\n`,
  "a YAML List": dump(list),
  "flow-style YAML": objects.map((item) => dump(item, { flowLevel: 0 })).join("---\n"),
  "a JSON List": json,
  "a JSON array": JSON.stringify(objects),
  "JSON lines": objects.map((item) => JSON.stringify(item)).join("\n"),
  "JSON between dashes": objects.map((item) => JSON.stringify(item)).join("\n---\n"),
  "API replies end to end": typedLists.join(""),
  "files with byte order marks, joined": typedLists.map((text) => `\ufeff${text}\n`).join(""),
  "a List in a List": JSON.stringify({ kind: "List", items: [list] }),
  "a List of many batches": JSON.stringify({ ...list, items: [...padding, ...objects, ...padding] }),
  "a byte order mark and CRLF": `\ufeff${yaml.replaceAll("\n", "\r\n")}`,
  "UTF-16": Buffer.from(`\ufeff${json}`, "utf16le"),
  "big-endian UTF-16": Buffer.from(`\ufeff${yaml}`, "utf16le").swap16(),
  "JSON and then YAML": `${JSON.stringify(objects[0])}\n---\n${dump(objects.slice(1))}`,
  "a large JSON List and then YAML": `${JSON.stringify({ ...list, items: padding })}\n---\n${yaml}`,
  "a large JSON List in UTF-16": Buffer.from(`\ufeff${JSON.stringify([...padding, ...objects])}`, "utf16le"),
  "unrelated kinds": `${yaml}---\n${dump(object("longhorn.io/v1beta2", "Node", "x-a-0", { spec: 7 }))}---\n${dump(object("v1", "Service", "s"))}`,
};
for (const [name, text] of Object.entries(spellings)) {
  test(`${name} reads like the objects themselves`, async () =>
    assert.deepEqual(await read(text), await place(objects)));
}

test("YAML scalars keep their spelling, and anchors and merges work", async () => {
  const result = await read(`
apiVersion: v1
kind: List
items:
- &node {apiVersion: v1, kind: Node, metadata: {name: a, labels: {v: 1.1}}, status: {allocatable: {pods: 1}}}
- {<<: *node, metadata: {name: b, labels: {v: 1.10}}, spec: {unschedulable: no}}
- {apiVersion: v1, kind: Pod, metadata: {name: 007}, spec: {nodeSelector: {v: 1.10}, containers: [{name: c}]}}`);
  assert.deepEqual(nodesOf(result), { "007": "b" });
});

test("a folder is read with its subfolders, passing over what is no manifest", async () => {
  mkdirSync(path.join(folder, "dump/inner"), { recursive: true });
  symlinkSync(path.join(folder, "dump"), path.join(folder, "dump/inner/loop"));
  const files = {
    "a.yaml": dump(objects.slice(0, 3)),
    "inner/b.JSON": JSON.stringify(objects.slice(3)),
    "values.yml": "replicas: 2",
    "notes.txt": "{",
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(path.join(folder, "dump", name), text);
  const { placements, warnings } = await topofit.place({ paths: [path.join(folder, "dump")] });
  assert.equal(placements.length, 2);
  assert.match(warnings.join(), /^Not a Kubernetes manifest, so skipped: .*values.yml$/);
});

test("of an object given twice the last counts, with a warning", async () => {
  const result = await place([node("n"), pod("p"), node("n", { has: { gpu: 1 } })]);
  assert.deepEqual(
    [nodesOf(result), result.warnings],
    [{ p: "n" }, ["Given more than once, so the last one counts: Node n"]],
  );
});

const custom = (kind, fields) => object("example.com/v1", kind, "x", fields);
const stored = { metadata: { uid: "1" } };
const withPods = { spec: { roles: [{ template: template() }] } };
const passedOver = [
  { name: "an unknown kind with a pod template", given: custom("Trainer", withPods), warns: true },
  { name: "an unknown kind without one", given: custom("Trainer", { spec: { containers: 2 } }), warns: false },
  { name: "a template for other objects' pods", given: custom("TrainingRuntime", withPods), warns: false },
  { name: "a stored workload", given: custom("PaddleJob", { ...stored, ...withPods }), warns: false },
  {
    name: "a stored workload that is suspended",
    given: custom("PaddleJob", { ...stored, spec: { runPolicy: { suspend: true } } }),
    warns: true,
  },
];
for (const { name, given, warns } of passedOver) {
  test(`${name} draws ${warns ? "a" : "no"} warning that it is not placed`, async () => {
    const { warnings } = await place([node("n"), given]);
    assert.deepEqual(warnings, warns ? [`${NOT_EXPANDED}: ${given.kind} x`] : []);
  });
}

for (const text of ["", "\n", "\ufeff", "# nothing rendered\n---\n"]) {
  test(`a file of ${JSON.stringify(text)} draws a warning`, async () =>
    assert.deepEqual((await topofit.place({ text, objects })).warnings, ["A file is empty: text"]));
}

const bomb = `a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n${range(12, (i) => `a${i + 1}: &a${i + 1} [${Array(10).fill(`*a${i}`)}]`).join("\n")}`;
const faults = [
  ["", /^the input has no Kubernetes objects$/],
  ["NAME STATUS", /^text: expected a Kubernetes object, found "NAME STATUS"$/],
  [
    pod("p", { wants: { memory: "1GB" } }),
    /^text: Pod default\/p: spec.containers\[0\].resources.limits.memory: expected a quantity such as .*, found "1GB"$/,
  ],
  [pod("p", { wants: { gpu: -1 } }), /limits\[nvidia.com\/gpu\]: expected a quantity that is not negative, found -1$/],
  [
    pod("p", { containers: [{ name: "c", resources: { request: {} } }] }),
    /resources.request: unknown field; expected one of requests, limits/,
  ],
  [
    pod("p", { containers: [{ name: "c", resources: { requests: { cpu: 2 }, limits: { cpu: 1 } } }] }),
    /requests.cpu: the request is above its limit$/,
  ],
  [pod("p", { wants: { gpu: 0.5 } }), /limits\[nvidia.com\/gpu\]: it must be a whole number; .* gpu-fraction$/],
  ["kind: Pod\nmetadata:\n  name: {{ .Release.Name }}", /a template that has not been rendered/],
  [pod("p", { containers: { name: "c" } }), /spec.containers: expected a list, found a mapping$/],
  [pod("p", { metadata: { creationTimestamp: "01/02/2026" } }), /metadata.creationTimestamp: expected a time such as/],
  [node(undefined), /^text: Node \(object 1 of the input\): metadata.name: missing; expected a name$/],
  [
    node("n", { spec: { taints: [{ key: "k", effect: "noschedule" }] } }),
    /Node n: spec.taints\[0\].effect: expected one of NoSchedule/,
  ],
  [{ ...node("n"), kind: "Node." }, /kind: expected a kind of ASCII letters and digits, found "Node."$/],
  ["```yaml\nkind: Pod", /line 1: invalid YAML: .*remove the Markdown fence/],
  ["apiVersion:\u00a0v1\nkind: Pod", /invalid YAML: .*no-break space/],
  [{ ...node("n"), kind: "node" }, /kind: expected Node, found "node"$/],
  [{ ...node("n"), apiVersion: undefined }, /Node n: apiVersion: missing/],
  [
    { kind: "Status", apiVersion: "v1", status: "Failure", message: "pods is forbidden" },
    /the API server answered with an error: pods is forbidden$/,
  ],
  [json.slice(0, -40), /^text: line \d+: invalid JSON: .*cut short/],
  ['{\n"kind": "List",\n"items": [\n{"kind": "Pod"\n"spec": {}}]}', /^text: line 5: invalid JSON: comma expected$/],
  ['{\n// note\n"kind": "Pod"}', /^text: line 2: invalid JSON: invalid comment token$/],
  [
    `[${padding.map((item) => JSON.stringify(item)).join(",\n")},\n{"a": @}]`,
    /^text: line 3001: invalid JSON: invalid symbol/,
  ],
  [`${JSON.stringify(node("n"))}\n---\nkind: Pod\nspec:\n\tcontainers: []`, /^text: line 5: invalid YAML/],
  ["{kind: Pod}\n---\nkind: Pod\nkind: Node", /^text: line 4: invalid YAML: duplicated/],
  ["kind: Pod\nspec:\n\tcontainers: []", /^text: line 3: invalid YAML/],
  ["kind: Pod\nkind: Node", /line 2: invalid YAML: .*is a `---` missing/],
  ["[".repeat(1e6), /nested deeper than the limit of 100$/],
  [`a: ${"[".repeat(1e6)}`, /invalid YAML: .*100/],
  [bomb, /aliases expand it by more than the limit/],
  ["a: &a [*a]", /aliases nest it deeper than the limit/],
  [gzipSync(yaml), /is it compressed/],
  [Buffer.from(yaml, "utf16le"), /another encoding than UTF-8/],
  [Buffer.from(json, "utf16le"), /text in another encoding/],
];
for (const [input, message] of faults) {
  test(`bad input is named: ${message.source}`, async () => {
    const text = typeof input === "string" || Buffer.isBuffer(input) ? input : JSON.stringify(input);
    await assert.rejects(
      read(text),
      (error) => error instanceof InputError && (assert.match(error.message, message) ?? true),
    );
  });
}

for (const label of ["Total", "total", "Grand Total", "Gesamt", "合计"]) {
  test(`a trace's row of totals, labelled ${label}, is refused`, () => {
    const csv = `sn,cpu_milli,memory_mib,gpu\na,1000,10,1\nb,2000,20,2\n${label},3000,30,3\n`;
    assert.throws(() => readAlibabaList(Buffer.from(csv)), /line 4: .*remove any row of totals$/);
  });
}

test("a trace's node may be as large as the others together", () => {
  const csv = "sn,cpu_milli,memory_mib,gpu\na,1000,10,1\nb,1000,10,1\nc,2000,20,2\n";
  assert.equal(readAlibabaList(Buffer.from(csv)).length, 3);
});

test("a file beyond the size limit is refused without being read", async () => {
  const file = path.join(folder, "huge.json");
  writeFileSync(file, "");
  truncateSync(file, 5 * 2 ** 30);
  await assert.rejects(topofit.place({ paths: [file] }), /huge.json: it is larger than the limit of 4000 MiB/);
});

const pathsIn = (value) =>
  typeof value === "object" && value
    ? Object.entries(value).flatMap(([key, inner]) => [[key], ...pathsIn(inner).map((rest) => [key, ...rest])])
    : [];

test("any field set to any value gives a result or a complaint about the input, never a crash", () => {
  const valid = JSON.parse(
    JSON.stringify([...objects, ...podGang("h", { roles: [{ name: "r", count: 1, required: RACK }] })]),
  );
  const value = fc.oneof(
    fc.jsonValue({ maxDepth: 2 }),
    fc.constantFrom("__proto__", "constructor", "", 0, 2 ** 31 - 1, "9Ei"),
  );
  return holdsFor(1500, fc.tuple(fc.constantFrom(...pathsIn(valid)), value), async ([keys, replacement]) => {
    const broken = structuredClone(valid);
    keys.slice(0, -1).reduce((parent, key) => parent[key], broken)[keys.at(-1)] = replacement;
    try {
      await place(broken);
    } catch (error) {
      assert.ok(error instanceof InputError, error);
    }
  });
});
