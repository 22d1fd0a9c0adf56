// Kueue's own controller, built from the release that the benchmarks use, as a process on a test's control plane.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { loadAll } from "js-yaml";
import { freePorts, program } from "../cluster/control-plane.js";
import { object } from "../support/objects.js";
import { eventually } from "../support/service.js";

const PEERS = fileURLToPath(new URL("../../bench/peers", import.meta.url));
const NAMESPACE = "kueue-system";
const WANTED = /^(CustomResourceDefinition|Secret|(Mutating|Validating)WebhookConfiguration)$/;

const output = (file, args, options) => execFileSync(file, args, { encoding: "utf8", maxBuffer: 2 ** 28, ...options });

/** Returns the program and its source. The first build takes some minutes. */
export function buildKueue() {
  const { Version, Dir } = JSON.parse(
    output("go", ["mod", "download", "-json", "sigs.k8s.io/kueue"], { cwd: `${PEERS}/kueue` }),
  );
  const env = { ...process.env, GOBIN: `${PEERS}/bin/controllers` };
  output("nice", ["-n", "19", "go", "install", `sigs.k8s.io/kueue/cmd/kueue@${Version}`], { env });
  return { file: `${env.GOBIN}/kueue`, source: Dir };
}

export async function startKueue(plane, { file, source }) {
  const [[port, health], certDir] = [await freePorts(2), plane.file("kueue-certs")];
  const chart = output(program("helm"), ["template", "kueue", `${source}/charts/kueue`, "--namespace", NAMESPACE], {
    env: { HOME: plane.folder },
  });
  const withPort = (key, value) => (key === "service" && value.name ? { ...value, port } : value);
  const objects = loadAll(chart)
    .map((document) => JSON.parse(JSON.stringify(document, withPort)))
    // The rig has a definition of Topology already.
    .filter((one) => WANTED.test(one?.kind) && !one.metadata.name.startsWith("topologies."));
  const alias = { namespace: NAMESPACE, spec: { type: "ExternalName", externalName: "localhost" } };
  await plane.create(
    object("v1", "Namespace", NAMESPACE),
    object("v1", "Service", "kueue-webhook-service", alias),
    objects,
  );

  const config = {
    apiVersion: "config.kueue.x-k8s.io/v1beta2",
    kind: "Configuration",
    namespace: NAMESPACE,
    health: { healthProbeBindAddress: `127.0.0.1:${health}` },
    metrics: { bindAddress: "0" },
    webhook: { host: "127.0.0.1", port, certDir },
    leaderElection: { leaderElect: false },
    integrations: { frameworks: ["batch/job"] },
    featureGates: { VisibilityOnDemand: false },
  };
  writeFileSync(plane.file("kueue.json"), JSON.stringify(config));
  mkdirSync(certDir);
  plane.run("kueue", { config: "kueue.json", kubeconfig: plane.kubeconfig(plane.port) }, file);
  // In a cluster, the kubelet mounts the certificate that Kueue stores.
  await eventually(async () => {
    const { data } = await plane.request("GET", plane.urlOf(objects.find(({ kind }) => kind === "Secret")));
    assert.ok(data?.["tls.crt"]);
    for (const [name, text] of Object.entries(data)) writeFileSync(`${certDir}/${name}`, Buffer.from(text, "base64"));
  }, 120_000);
  await eventually(async () => assert.ok((await fetch(`http://127.0.0.1:${health}/readyz`)).ok), 120_000);
}
