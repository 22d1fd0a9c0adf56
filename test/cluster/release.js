// The chart, installed by Helm. No kubelet runs its pods, so each Deployment becomes a process here, with the
// arguments, files and service account that the chart gives it.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { credentials } from "@grpc/grpc-js";
import { object } from "../support/objects.js";
import { shimProgram } from "../support/oracle.js";
import { BIN, Client, eventually, metricAt } from "../support/service.js";
import { freePorts, program } from "./control-plane.js";

export const CHART = fileURLToPath(new URL("../../deploy/chart", import.meta.url));
export const NAMESPACE = "topofit-system";
const MOUNTS = "/etc/topofit";

export class Release {
  constructor(plane) {
    this.plane = plane;
  }

  async helm(...args) {
    const { plane } = this;
    const env = { PATH: process.env.PATH, HOME: plane.folder, KUBECONFIG: plane.kubeconfig(plane.port) };
    return (await promisify(execFile)(program("helm"), [...args, "--namespace", NAMESPACE], { env })).stdout;
  }

  async install(values = {}) {
    const [grpc, service, operator, webhook, scheduler] = await freePorts(5);
    this.ports = { grpc, service, operator };
    const onLoopback = {
      bindAddress: "127.0.0.1",
      service: {
        address: `localhost:${grpc}`,
        port: grpc,
        httpPort: service,
        extraArgs: ["--lease-duration=2s", "--grace=1s"],
      },
      scheduler: { port: scheduler },
      operator: {
        httpPort: operator,
        webhook: { port: webhook },
        extraArgs: ["--lease-duration=2s", "--discovery-interval=1s"],
      },
    };
    this.values = [onLoopback, values].flatMap((own, index) => {
      writeFileSync(this.plane.file(`values-${index}.json`), JSON.stringify(own));
      return ["--values", this.plane.file(`values-${index}.json`)];
    });
    await this.helm("install", "topofit", CHART, "--create-namespace", ...this.values);
    // The API server still checks the certificate against the Service's name.
    const alias = this.named("v1", "Service", "webhook", { spec: { type: "ExternalName", externalName: "localhost" } });
    await this.plane.delete(alias);
    await this.plane.create(alias);
    const {
      "ca.crt": ca,
      "tls.key": key,
      "tls.crt": cert,
    } = await this.filesOf({ secret: { secretName: "topofit-client-tls" } });
    this.channel = credentials.createSsl(ca, key, cert);
  }

  named(apiVersion, kind, component, fields) {
    return object(apiVersion, kind, `topofit-${component}`, { namespace: NAMESPACE, ...fields });
  }

  get(example) {
    return this.plane.request("GET", this.plane.urlOf(example));
  }

  async filesOf({ secret, configMap }) {
    const { data } = await this.get(
      object("v1", secret ? "Secret" : "ConfigMap", secret?.secretName ?? configMap.name, { namespace: NAMESPACE }),
    );
    const contentOf = (text) => (secret ? Buffer.from(text, "base64") : this.relocate(text));
    return Object.fromEntries(Object.entries(data).map(([name, text]) => [name, contentOf(text)]));
  }

  relocate(text) {
    return text.replaceAll(MOUNTS, this.root);
  }

  /** Runs the pod of the Job that follows an uninstall, and returns what it printed. */
  async uninstall() {
    const { plane } = this;
    const uninstalling = this.helm("uninstall", "topofit");
    const isCleanUp = ({ metadata }) => metadata.labels?.["app.kubernetes.io/component"] === "clean-up";
    const cleanUpPod = async () =>
      (await plane.list(object("v1", "Pod", "any"))).find(isCleanUp) ?? assert.fail("no pod");
    const pod = await Promise.race([eventually(cleanUpPod, 120_000), uninstalling.then(cleanUpPod)]);
    const kubeconfig = await this.kubeconfigOf("clean-up", pod.spec.serviceAccountName);
    const args = [BIN, ...pod.spec.containers[0].args, `--kubeconfig=${kubeconfig}`];
    const printed = await promisify(execFile)(process.execPath, args);
    await plane.request("PATCH", `${plane.urlOf(pod)}/status`, { status: { phase: "Succeeded" } });
    await uninstalling;
    return printed;
  }

  /** This stands in for a pod's own credentials. */
  async kubeconfigOf(component, serviceAccountName) {
    const { plane } = this;
    const account = `/api/v1/namespaces/${NAMESPACE}/serviceaccounts/${serviceAccountName}`;
    plane.tokens[component] = (await plane.request("POST", `${account}/token`, { spec: {} })).status.token;
    return plane.kubeconfig(plane.port, component, NAMESPACE);
  }

  async launch(component) {
    const { plane } = this;
    await plane.kill(component);
    const {
      containers: [{ args, volumeMounts }],
      volumes,
      serviceAccountName,
    } = (await this.get(this.named("apps/v1", "Deployment", component))).spec.template.spec;
    const kubeconfig = await this.kubeconfigOf(component, serviceAccountName);
    this.root = plane.file(`${component}-files`);
    for (const { name, mountPath } of volumeMounts) {
      mkdirSync(this.relocate(mountPath), { recursive: true });
      for (const [file, content] of Object.entries(await this.filesOf(volumes.find((volume) => volume.name === name))))
        writeFileSync(
          `${this.relocate(mountPath)}/${file}`,
          file === "scheduler.yaml" ? content.replace("clientConnection: {", `$& kubeconfig: ${kubeconfig},`) : content,
        );
    }
    const own = args.map((arg) => this.relocate(arg));
    if (component === "scheduler") return plane.spawn(component, shimProgram("topofit-scheduler"), own);
    plane.spawn(component, process.execPath, [BIN, ...own, `--kubeconfig=${kubeconfig}`]);
  }

  async start(component) {
    await this.launch(component);
    const leads = async () =>
      assert.ok((await fetch(`http://127.0.0.1:${this.ports[component]}/leaderz`)).ok, this.logOf(component));
    await eventually(leads, 120_000);
  }

  /** The API server learns of the webhooks' certificate through a watch, some time after the operator has stored it. */
  async isTrusted(examples) {
    for (const example of examples) {
      const tryOut = () => this.plane.request("POST", `${this.plane.collectionOf(example)}?dryRun=All`, example);
      await eventually(() => tryOut().catch((error) => assert.doesNotMatch(error.message, /failed calling webhook/)));
    }
  }

  /** On a new connection, which does not back off. */
  async status() {
    const client = new Client(`localhost:${this.ports.grpc}`, this.channel);
    return client.call("status").finally(() => client.grpc.close());
  }

  metric(component, prefix) {
    return metricAt(this.ports[component], prefix);
  }

  logOf(component) {
    return readFileSync(this.plane.file(`${component}.log`), "utf8");
  }
}
