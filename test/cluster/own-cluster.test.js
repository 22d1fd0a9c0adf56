// The README's commands for one's own cluster, as an administrator and as a user who may see only a namespace.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { after, before, test } from "node:test";
import { job, node, object, pod, podGroup, RACK, inGroup, running } from "../support/objects.js";
import { BIN, eventually, startService } from "../support/service.js";
import { ControlPlane } from "./control-plane.js";

const readme = readFileSync(new URL("../../README.md", import.meta.url), "utf8");
const plane = new ControlPlane();
const RBAC = "rbac.authorization.k8s.io/v1";

function grant(user, resources, namespace) {
  const [scope, name] = [namespace ? "" : "Cluster", `${user}-${namespace ?? "everywhere"}`];
  const url = (plural) => `/apis/${RBAC}/${namespace ? `namespaces/${namespace}/` : "cluster"}${plural}`;
  const rules = [{ apiGroups: ["*"], resources, verbs: ["list"] }];
  const binding = { roleRef: { kind: `${scope}Role`, name }, subjects: [{ kind: "User", name: user }] };
  return Promise.all([
    plane.request("POST", url("roles"), object(RBAC, `${scope}Role`, name, { rules })),
    plane.request("POST", url("rolebindings"), object(RBAC, `${scope}RoleBinding`, name, binding)),
  ]);
}

/** The first file only chooses among the contexts of the second, each of which is named after its user. */
function writeKubeconfigs() {
  const users = {
    admin: { exec: { apiVersion: "client.authentication.k8s.io/v1", command: "./login", interactiveMode: "Never" } },
    tenant: { tokenFile: "tenant.token" },
    viewer: { token: plane.tokens.admin, as: "viewer" },
    expired: { token: "expired" },
  };
  const cluster = { server: `https://127.0.0.1:${plane.port}`, "certificate-authority": "certs/apiserver.crt" };
  const credential = {
    apiVersion: users.admin.exec.apiVersion,
    kind: "ExecCredential",
    status: { token: plane.tokens.admin },
  };
  const files = {
    current: "current-context: admin",
    contexts: JSON.stringify({
      clusters: [{ name: "test", cluster }],
      users: Object.entries(users).map(([name, user]) => ({ name, user })),
      contexts: Object.keys(users).map((name) => ({
        name,
        context: { cluster: "test", user: name, namespace: "lab" },
      })),
    }),
    login: `#!/bin/sh\necho '${JSON.stringify(credential)}'`,
    "tenant.token": `${plane.tokens.tenant}\n`,
    "job.yaml": /```yaml\n([^`]*)```/.exec(readme)[1],
    "node.json": JSON.stringify(node("from-file")),
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(plane.file(name), text, { mode: 0o700 });
  process.env.KUBECONFIG = [plane.file("current"), plane.file("contexts")].join(path.delimiter);
}

before(async () => {
  await plane.start();
  const group = podGroup("train", 1);
  await plane.define(group);
  const [, train] = await plane.create(
    object("v1", "Namespace", "lab"),
    { ...job("train", 1), metadata: { name: "train", namespace: "lab" } },
    { ...group, metadata: { name: "group", namespace: "lab" } },
    ["a", "b", "c"].map((name) =>
      node(name, { has: { gpu: 8 }, labels: { [RACK]: "r1", "topology.kubernetes.io/zone": "z" } }),
    ),
    node("d", { has: { gpu: 1 }, labels: { [RACK]: "r7", "topology.kubernetes.io/zone": "z" } }),
    running("app", "d", 1, { namespace: "lab" }),
  );
  const ownerReferences = [{ apiVersion: "batch/v1", kind: "Job", name: "train", uid: train.metadata.uid }];
  await plane.create(pod("train-x", { namespace: "lab", labels: inGroup("group"), metadata: { ownerReferences } }));
  await Promise.all([grant("tenant", ["*"], "lab"), grant("viewer", ["*"], "lab"), grant("viewer", ["nodes", "pods"])]);
  writeKubeconfigs();
});
after(() => plane.stop());

const run = (line) =>
  new Promise((resolve) =>
    execFile(process.execPath, [BIN, ...line.split(/ +/)], { cwd: plane.folder }, (error, stdout, stderr) =>
      resolve({ status: error?.code ?? 0, stdout, stderr }),
    ),
  );

const shown = /only read the cluster.*?```sh\n(.*?)```/s.exec(readme)[1].matchAll(/^npx topofit (.*?) *(#.*)?$/gm);
for (const [, line] of shown) {
  test(`\`${line}\` answers an administrator, and tells a namespace's user what to do`, async () => {
    const { status, stdout, stderr } = await run(line);
    assert.deepEqual([status, stderr], [0, ""]);
    assert.match(stdout, /lab\//);
    const refused = await run(`${line} --context tenant`);
    assert.match(refused.stderr, /^error: context tenant: you may not list nodes, pods across the cluster.*--server/);
    assert.deepEqual([refused.status, refused.stdout], [1, ""]);
  });
}

const commands = [
  { name: "-f alone reads no cluster", line: "place -f node.json", stdout: /^Nothing is pending/ },
  { name: "a bare name is in the context's namespace", line: "explain train", stdout: /^lab\/group is placed/ },
  { name: "-n replaces that namespace", line: "place --live -n other -f job.yaml", stdout: /other\/my-job +8\/8/ },
  {
    name: "a user who may list nodes and pods is answered, and told of the rest",
    line: "place --context viewer",
    stdout: /lab\/group +1\/1/,
    stderr:
      /list .*podgroups.scheduling.x-k8s.io.* namespace lab count.*\n.*list .*priorityclasses.scheduling.k8s.io.* left out/,
  },
  { name: "a refused token is named", line: "place --context expired", status: 1, stderr: /401.*log in/ },
];
for (const { name, line, status = 0, stdout = /^$/, stderr = /^$/ } of commands) {
  test(name, async () => {
    const result = await run(line);
    assert.match(result.stderr, stderr);
    assert.match(result.stdout, stdout);
    assert.equal(result.status, status);
  });
}

test("a service follows a context, and answers a user who has no rights", async (t) => {
  const service = await startService("--context", "admin");
  t.after(() => service.stop());
  await eventually(async () =>
    assert.match(
      (await run(`explain job/my-job -n lab --server ${service.address} -f job.yaml`)).stdout,
      /^lab\/my-job is placed/,
    ),
  );
});
