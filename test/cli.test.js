import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { load } from "js-yaml";
import { place } from "../dist/index.js";
import { job, node, object, pod, range } from "./support/objects.js";
import { startService } from "./support/service.js";

const cwd = fileURLToPath(new URL("..", import.meta.url));
const { bin } = JSON.parse(readFileSync(`${cwd}/package.json`, "utf8"));
const EXAMPLE = "examples/gpu-cluster";
const run = (line, objects) =>
  spawnSync(process.execPath, [bin.topofit, ...line.split(" ")], {
    cwd,
    env: { ...process.env, KUBECONFIG: "absent-kubeconfig", KUBERNETES_SERVICE_HOST: "" },
    encoding: "utf8",
    input: JSON.stringify(objects ?? []),
  });

const paddleJob = (fields) => object("kubeflow.org/v1", "PaddleJob", "bert", fields);
const ONLY_UNEXPANDED = /^warning: .*not expanded.*: \w+ bert\nerror: the only pending work is of a kind/;

const statuses = [
  ["place -f -", [node("n"), paddleJob()], 2, ONLY_UNEXPANDED],
  ["capacity -f -", [node("n"), paddleJob()], 2, ONLY_UNEXPANDED],
  ["place -f -", [node("n"), paddleJob(), pod("p")], 3, /^warning: .*not expanded.*: PaddleJob bert\n$/],
  ["place -f -", [node("n", { has: { gpu: 1 } }), pod("p")], 0, /^$/],
  ["place -f -", [node("n"), pod("p")], 3, /^$/],
  ["place -f -", [pod("p")], 3, /^warning: The input has no nodes\n$/],
  [
    "place -f -",
    [pod("p", { wants: { cpu: "two" } })],
    2,
    /^error: standard input: Pod default\/p: spec.containers\[0\][^\n]*\n$/,
  ],
  ["place -f absent.yaml", [], 2, /^error: absent.yaml: no such file or folder\n$/],
  ["place", [], 2, /nothing to read: give -f/],
  [`place -f ${EXAMPLE} --strategy best`, [], 2, /Allowed choices are most-allocated/],
  [`place -f ${EXAMPLE} --workers 0`, [], 2, /workers must be a whole number from 1/],
  [`place -f ${EXAMPLE} --levels a,a`, [], 2, /levels: a is listed twice/],
  [`place -f ${EXAMPLE} examples/tune.yaml --add-node gpu-a1=1`, [], 0, /^$/],
  [`explain lab/train -f ${EXAMPLE}`, [], 0, /^$/],
  [`explain lab/train -f ${EXAMPLE} --remove-node example.com/rack=r2`, [], 3, /^$/],
  [`capacity -f ${EXAMPLE} --weights cpu=2,nvidia.com/gpu=10`, [], 0, /^$/],
  ["place --live -f -", [node("n")], 2, /^error: absent-kubeconfig: there is no such kubeconfig\n$/],
  ["operator --server 127.0.0.1:1 --context a --move-max-per-hour 0", [], 2, /--move-max-per-hour must be a whole/],
  ["place --context a --server 127.0.0.1:1", [], 2, /cannot be used with/],
  [`explain train -n lab -f ${EXAMPLE}`, [], 0, /^$/],
  [`explain job/train -n lab -f ${EXAMPLE}`, [], 0, /^$/],
  [`explain job.batch/train -n lab -f ${EXAMPLE}`, [], 0, /^$/],
  [`explain job/train -f ${EXAMPLE}`, [], 2, /For KIND\/NAME, give the namespace with -n\n$/],
  ["explain job/train -f -", [node("n"), pod("train", { namespace: "job" })], 3, /^$/],
  ["capacity --help", [], 0, /^$/],
];
for (const [line, objects, status, stderr] of statuses) {
  test(`\`${line}\` exits ${status}, with ${stderr.source} on standard error`, () => {
    const result = run(line, objects);
    assert.match(result.stderr, stderr);
    assert.equal(result.status, status);
    assert.equal(result.stdout === "", status === 2);
  });
}

test("JSON, YAML and the library give the same result", async () => {
  const { warnings: _warnings, ...result } = await place({ paths: [`${cwd}/${EXAMPLE}`] });
  assert.deepEqual(JSON.parse(run(`place -f ${EXAMPLE} -o json`).stdout), result);
  assert.deepEqual(load(run(`place -f ${EXAMPLE} -o yaml`).stdout), result);
});

test("-n is the namespace of the objects that name none, here and through a service", async (t) => {
  const service = await startService("--no-cluster");
  t.after(() => service.stop());
  const items = [node("n", { has: { gpu: 3 } }), job("j", 1), pod("p", { namespace: "own" })];
  for (const source of ["", ` --server ${service.address}`]) {
    const { placements } = JSON.parse(run(`place -n lab -o json -f -${source}`, { kind: "List", items }).stdout);
    assert.deepEqual(
      placements.map(({ pod }) => pod),
      ["lab/j-0", "own/p"],
    );
  }
});

test("as kubectl's plugin, it is called by that name", () => {
  const { stdout } = spawnSync(process.execPath, [bin["kubectl-topofit"], "place", "--help"], {
    cwd,
    encoding: "utf8",
  });
  assert.match(stdout, /^Usage: kubectl topofit place /);
});

test("a name from the input cannot control the terminal", () => {
  const { stdout } = run("place -f -", [node("n\x1b[2J", { has: { gpu: 1 } }), pod("p\nq")]);
  assert.match(stdout, /^default\/p\\u000aq +n\\u001b\[2J /m);
});

for (const page of [
  "README.md",
  ..."commands devices input moves numa placement recipes".split(" ").map((name) => `docs/${name}.md`),
]) {
  const shown = [
    ...readFileSync(`${cwd}/${page}`, "utf8").matchAll(/^```console\n\$ (?:npx )?topofit (.*)\n([^`]*)```/gm),
  ];
  test(`the output that ${page} shows is what the commands print`, () => {
    assert.ok(shown.length > 0);
    for (const [, line, output] of shown) {
      // A line of dots stands for what is left out there.
      const parts = output.split(/^\.\.\.\n/m).map((part) => part.replace(/[^\w\s]/g, "\\$&"));
      assert.match(run(line).stdout, new RegExp(`^${parts.join("(?:.*\\n)+")}$`));
    }
  });
}

test("a search that is too deep for the command's own stack is finished by a worker", () => {
  const nodes = range(40, (index) => node(`n${index}`, { has: { gpu: 1000, pods: 1000 } }));
  const replicatedJobs = [3, 2].map((gpu) => ({
    name: `r${gpu}`,
    template: { spec: job("any", 8000, { wants: { gpu } }).spec },
  }));
  const { stdout } = run("place -f -", [
    ...nodes,
    object("jobset.x-k8s.io/v1alpha2", "JobSet", "s", { spec: { replicatedJobs } }),
  ]);
  assert.match(stdout, /16000 of 16000 pending pods placed/);
});
