// JobSet's controller with its webhooks, and Kubeflow's training operator, against the installed chart.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { test } from "node:test";
import { loadAll } from "js-yaml";
import { ChartRig } from "../cluster/chart-rig.js";
import { freePorts, program } from "../cluster/control-plane.js";
import { container, object, pod, podGang, RACK, racks } from "../support/objects.js";
import { eventually } from "../support/service.js";
import { IN_RACK, jobSet, pytorchJob } from "../support/workloads.js";

const BUILT = process.env.CONTROLLERS ?? path.join(homedir(), ".cache/topofit/controllers");
execFileSync(fileURLToPath(new URL("build.sh", import.meta.url)), [BUILT], { stdio: "inherit" });

const manifests = (file) => loadAll(readFileSync(path.join(BUILT, file), "utf8")).filter(Boolean);

/** Where both controllers look for their webhook's certificate. */
function makeCertificate(plane) {
  const folder = plane.file("k8s-webhook-server/serving-certs");
  mkdirSync(folder, { recursive: true });
  const flags = "req -x509 -newkey rsa:2048 -nodes -subj /CN=webhook -addext subjectAltName=IP:127.0.0.1";
  execFileSync(program("openssl"), [...flags.split(" "), "-keyout", "tls.key", "-out", "tls.crt"], {
    cwd: folder,
    stdio: "ignore",
  });
  return { folder, caBundle: readFileSync(`${folder}/tls.crt`, "base64") };
}

async function runJobSet(plane, { folder, caBundle }) {
  const [port] = await freePorts(1);
  await plane.create(manifests("jobset-source/config/components/crd/bases/jobset.x-k8s.io_jobsets.yaml"));
  await eventually(() => plane.list(jobSet([])));
  for (const configuration of manifests("jobset-source/config/components/webhook/manifests.yaml")) {
    for (const hook of configuration.webhooks) {
      hook.clientConfig = { url: `https://127.0.0.1:${port}${hook.clientConfig.service.path}`, caBundle };
      if (hook.name.endsWith("pod.kb.io"))
        hook.objectSelector = { matchExpressions: [{ key: "jobset.sigs.k8s.io/jobset-name", operator: "Exists" }] };
    }
    await plane.create(configuration);
  }
  const config = {
    apiVersion: "config.jobset.x-k8s.io/v1alpha1",
    kind: "Configuration",
    webhook: { host: "127.0.0.1", port, certDir: folder },
    metrics: { bindAddress: "0", certDir: folder },
    health: { healthProbeBindAddress: "0" },
    leaderElection: { leaderElect: false },
    internalCertManagement: { enable: false },
  };
  writeFileSync(plane.file("jobset.json"), JSON.stringify(config));
  plane.run("jobset", { kubeconfig: plane.kubeconfig(plane.port), config: "jobset.json" }, path.join(BUILT, "jobset"));
}

async function runTrainingOperator(plane) {
  const [port] = await freePorts(1);
  await plane.create(
    manifests("training-operator-source/manifests/base/crds/kubeflow.org_pytorchjobs.yaml"),
    object("v1", "Namespace", "kubeflow"),
    object("v1", "Secret", "training-operator-webhook-cert", { namespace: "kubeflow" }),
    object(
      "admissionregistration.k8s.io/v1",
      "ValidatingWebhookConfiguration",
      "validator.training-operator.kubeflow.org",
    ),
  );
  await eventually(() => plane.list(pytorchJob({})));
  const flags = {
    kubeconfig: plane.kubeconfig(plane.port),
    "enable-scheme": "pytorchjob",
    "metrics-bind-address": 0,
    "health-probe-bind-address": 0,
    "webhook-server-port": port,
  };
  const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
  plane.spawn("training-operator", "env", [`TMPDIR=${plane.folder}`, path.join(BUILT, "training-operator"), ...args]);
}

const rig = new ChartRig({
  async prepare(plane) {
    await plane.define(podGang("any", { roles: [] })[0]);
    await runJobSet(plane, makeCertificate(plane));
    await runTrainingOperator(plane);
  },
});
rig.owners = [jobSet([]), pytorchJob({})];
rig.admitted = [jobSet([["a", 1]])];
rig.isCleared = async () =>
  assert.deepEqual(
    (await rig.pods()).filter(({ metadata }) => metadata.ownerReferences),
    [],
  );

/** Waits until the running pods are in these racks, a letter each. */
const runsIn = (wanted) =>
  rig.eventually(async () => {
    const running = (await rig.pods()).filter(({ status }) => status.phase === "Running");
    assert.equal(
      running
        .map(({ spec }) => spec.nodeName[2])
        .sort()
        .join(""),
      wanted,
    );
  }, 90_000);
const heldSeats = (count) =>
  rig.eventually(async () => assert.equal(await rig.release.metric("service", "topofit_held_seats"), count));
const cluster = racks({ x: { a: [1, 1], b: [1, 1, 1] } });

for (const [mode, schedulerName] of [["through gates"], ["with the plugin", "topofit"]]) {
  const each = { schedulerName };
  const rival = pod("rival", { schedulerName, annotations: IN_RACK, nodeSelector: { [RACK]: "b" } });

  test(`${mode}, a PyTorchJob waits for a rack that holds all of it`, async () => {
    if (schedulerName) await rig.release.launch("scheduler");
    const [levels, last, ...others] = racks({ x: { a: [1, 1, 1, 1], b: [1] } });
    const containers = [container("pytorch", { gpu: 1 }, { image: "example.com/app" })];
    await rig.create(levels, others, pytorchJob({ Master: 1, Worker: 3 }, {}, { containers, schedulerName }));
    const made = await rig.eventually(async () => (assert.equal((await rig.pods()).length, 4), rig.pods()), 90_000);
    await rig.waits(made, /4 pods .*one example.com\/rack/);
    await rig.create(last);
    await runsIn("aaaa");
  });

  test(`${mode}, each Job under exclusive-topology gets a rack that holds its followers`, async () => {
    const annotations = { "alpha.jobset.sigs.k8s.io/exclusive-topology": RACK };
    await rig.create(
      racks({ x: { a: [1], b: [1, 1, 1, 1], c: [1, 1] } }),
      jobSet([["slice", 2, { replicas: 2 }]], { each, annotations, labels: { "topofit.io/managed": "true" } }),
    );
    await runsIn("bbcc");
  });

  test(`${mode}, a Job that waits for another's readiness has its seat meanwhile`, async () => {
    rig.agent.admits = false;
    await rig.create(
      cluster,
      jobSet(
        [
          ["a", 2],
          ["b", 1, { dependsOn: [{ name: "a", status: "Ready" }] }],
        ],
        { each },
      ),
    );
    await heldSeats(1);
    await rig.create(rival);
    await rig.waits([rival], /Seats are kept/);
    rig.agent.admits = true;
    await runsIn("bbb");
    assert.equal((await rig.nodesOf()).rival, undefined);
  });

  test(`${mode}, a Job that waits for another's end takes over its room`, async () => {
    await rig.create(
      cluster,
      jobSet(
        [
          ["a", 3],
          ["b", 3, { dependsOn: [{ name: "a", status: "Complete" }] }],
        ],
        { each },
      ),
    );
    await runsIn("bbb");
    await rig.create(rival);
    for (const one of (await rig.pods()).filter(({ spec }) => spec.nodeName))
      await rig.plane.request("PATCH", `${rig.plane.urlOf(one)}/status`, { status: { phase: "Succeeded" } });
    await runsIn("bbb");
    assert.equal((await rig.nodesOf()).rival, undefined);
  });
}
