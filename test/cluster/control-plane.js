// A real etcd and kube-apiserver on loopback, in a folder of their own. No kubeconfig of the user's is read or written.
import { execFileSync, spawn } from "node:child_process";
import { createHash, generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdtempSync, openSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { homedir, tmpdir } from "node:os";
import path from "node:path";
import { KubeClient } from "../../dist/kube/client.js";
import { eventually } from "../support/service.js";

const CACHE = path.join(process.env.XDG_CACHE_HOME ?? path.join(homedir(), ".cache"), "topofit");
const SERVER = "kubernetes-server=1.34";
const PACKAGES = {
  etcd: "etcd",
  "kube-apiserver": SERVER,
  "kube-scheduler": SERVER,
  "kube-controller-manager": SERVER,
  helm: "kubernetes-helm",
  grpcurl: "grpcurl",
  prometheus: "prometheus",
  kubectl: "kubernetes-client",
  openssl: "openssl",
};

/** From KUBEBUILDER_ASSETS or PATH, or else installed from conda-forge, as another `release` of Kubernetes always is. */
export function program(name, release) {
  const source = release ? `kubernetes-server=${release}` : PACKAGES[name];
  const prefix = path.join(CACHE, source);
  const given = release ? [] : [process.env.KUBEBUILDER_ASSETS, ...process.env.PATH.split(path.delimiter)];
  const folders = [...given, path.join(prefix, "bin")];
  const find = () =>
    folders
      .filter(Boolean)
      .map((folder) => path.join(folder, name))
      .find(existsSync);
  try {
    if (!find())
      execFileSync(
        "micromamba",
        ["create", "-y", "-q", "-p", prefix, "--override-channels", "-c", "conda-forge", source],
        { stdio: "ignore" },
      );
  } catch (cause) {
    throw new Error(
      `${name} is needed: put it on PATH or in KUBEBUILDER_ASSETS (see setup-envtest), or install micromamba`,
      { cause },
    );
  }
  return find();
}

export async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

const pluralOf = (kind) => `${kind.toLowerCase().replace(/y$/, "ie").replace(/s$/, "se")}s`;
const CLUSTER_WIDE = [
  "Namespace",
  "Node",
  "NodeResourceTopology",
  "CustomResourceDefinition",
  "ClusterQueue",
  "ClusterRole",
  "ClusterRoleBinding",
  "ClusterTopologyBinding",
  "MutatingWebhookConfiguration",
  "DeviceClass",
  "FlowSchema",
  "PersistentVolume",
  "PriorityClass",
  "ResourceFlavor",
  "ResourceSlice",
  "StorageClass",
  "Topology",
  "ValidatingAdmissionPolicy",
  "ValidatingAdmissionPolicyBinding",
  "ValidatingWebhookConfiguration",
  "PriorityLevelConfiguration",
];

export class ControlPlane {
  folder = mkdtempSync(path.join(tmpdir(), "topofit-cluster-"));
  tokens = { admin: randomUUID(), tenant: randomUUID(), scheduler: randomUUID() };
  children = {};

  /** `release` is an older Kubernetes, such as "1.30". */
  constructor(release) {
    this.release = release;
  }

  async start() {
    const [port, client, peer] = await freePorts(3);
    [this.port, this.etcd] = [port, `http://127.0.0.1:${client}`];
    writeFileSync(
      this.file("sa.key"),
      generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ type: "pkcs1", format: "pem" }),
    );
    writeFileSync(
      this.file("tokens.csv"),
      `${this.tokens.admin},admin,admin,system:masters\n${this.tokens.tenant},tenant,tenant\n${this.tokens.scheduler},system:kube-scheduler,scheduler\n`,
    );
    this.run("etcd", {
      "data-dir": "etcd",
      "listen-client-urls": this.etcd,
      "advertise-client-urls": this.etcd,
      "listen-peer-urls": `http://127.0.0.1:${peer}`,
      "unsafe-no-fsync": true,
    });
    this.client = await KubeClient.connect(this.kubeconfig(port));
    await this.startApiServer();
    return this;
  }

  async startApiServer() {
    this.run("kube-apiserver", {
      "etcd-servers": this.etcd,
      "cert-dir": "certs",
      "bind-address": "127.0.0.1",
      "advertise-address": "127.0.0.1",
      "secure-port": this.port,
      "endpoint-reconciler-type": "none",
      "token-auth-file": "tokens.csv",
      "authorization-mode": "RBAC",
      "service-cluster-ip-range": "10.96.0.0/16",
      "service-account-key-file": "sa.key",
      "service-account-signing-key-file": "sa.key",
      "service-account-issuer": "https://localhost",
      // The gate needs watch progress requests, which etcd 3.4 lacks.
      ...(!this.release && { "feature-gates": "SizeBasedListCostEstimate=false" }),
      "enable-admission-plugins": "OwnerReferencesPermissionEnforcement",
      // No kubelet or controller runs to lift the not-ready taint or to make service accounts.
      "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition",
    });
    await eventually(() => this.client.lines("/readyz", new AbortController().signal, 1000), 120_000);
    await eventually(() => this.request("GET", "/api/v1/namespaces/default"));
  }

  /** `port` may be a proxy's. The user `tenant` has no rights until it is given some. */
  kubeconfig(port, user = "admin", namespace = "default") {
    const cluster = { server: `https://127.0.0.1:${port}`, "certificate-authority": this.file("certs/apiserver.crt") };
    const config = {
      apiVersion: "v1",
      kind: "Config",
      clusters: [{ name: "test", cluster }],
      users: [{ name: "test", user: { token: this.tokens[user] } }],
      contexts: [{ name: "test", context: { cluster: "test", user: "test", namespace } }],
      "current-context": "test",
    };
    const file = this.file(`kubeconfig-${user}-${port}`);
    writeFileSync(file, JSON.stringify(config));
    return file;
  }

  request(method, url, body) {
    return this.client.request(method, url, new AbortController().signal, body);
  }

  collectionOf({ apiVersion, kind, metadata }, everywhere = false) {
    const scope = everywhere || CLUSTER_WIDE.includes(kind) ? "" : `/namespaces/${metadata?.namespace ?? "default"}`;
    return `${apiVersion === "v1" ? "/api" : "/apis"}/${apiVersion}${scope}/${pluralOf(kind)}`;
  }

  urlOf(object) {
    return `${this.collectionOf(object)}/${object.metadata.name}`;
  }

  /** Whether a service's `Status` shows every object of this kind as it is now. */
  async isCachedIn({ kinds }, example) {
    const { items } = await this.request("GET", this.collectionOf(example, true)).catch((error) =>
      error.status === 404 ? { items: [] } : Promise.reject(error),
    );
    const lines = items.map(({ metadata }) => `${metadata.uid} ${metadata.resourceVersion}\n`).sort();
    const { digest } = kinds.find(({ group, kind }) => kind === example.kind && example.apiVersion.startsWith(group));
    return digest === createHash("sha256").update(lines.join("")).digest("hex");
  }

  /** Returns the objects as stored. */
  async create(...objects) {
    const stored = [];
    for (const object of objects.flat(Infinity)) {
      for (const container of object.spec?.containers ?? []) container.image = "example.com/app";
      stored.push(await this.request("POST", this.collectionOf(object), object));
    }
    return stored;
  }

  /** Replaces top-level fields of the stored object, and tries again if a controller wrote it meanwhile. */
  async update(object, change, subresource = "") {
    const stored = await this.request("GET", this.urlOf(object));
    return this.request("PUT", this.urlOf(object) + subresource, { ...stored, ...change }).catch((error) =>
      error.status === 409 ? this.update(object, change, subresource) : Promise.reject(error),
    );
  }

  setFinalizers(object, finalizers) {
    return this.request("PATCH", this.urlOf(object), { metadata: { finalizers } });
  }

  delete(object) {
    return this.request("DELETE", `${this.urlOf(object)}?gracePeriodSeconds=0&propagationPolicy=Background`);
  }

  bind(pod, node) {
    return this.request("POST", `${this.urlOf(pod)}/binding`, {
      apiVersion: "v1",
      kind: "Binding",
      metadata: { name: pod.metadata.name },
      target: { name: node },
    });
  }

  /** The changes to this kind from now on. A busy server drops a watch that lags, so it is resumed. */
  async watch(example, signal) {
    const [{ client }, url] = [this, this.collectionOf(example, true)];
    let version = (await this.request("GET", `${url}?limit=1`)).metadata.resourceVersion;
    return (async function* () {
      for (;;) {
        for await (const line of await client.lines(`${url}?watch=1&resourceVersion=${version}`, signal, 300_000)) {
          const event = JSON.parse(line);
          if (event.type === "ERROR") throw new Error(event.object.message);
          version = event.object.metadata.resourceVersion;
          yield event;
        }
      }
    })();
  }

  /** A definition that takes any fields, for the kind of this object. */
  async define(example, subresources) {
    const [[group, version], plural] = [example.apiVersion.split("/"), this.collectionOf(example).split("/").at(-1)];
    const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
    const [definition] = await this.create({
      apiVersion: "apiextensions.k8s.io/v1",
      kind: "CustomResourceDefinition",
      metadata: { name: `${plural}.${group}`, annotations: { "api-approved.kubernetes.io": "unapproved, for tests" } },
      spec: {
        group,
        scope: CLUSTER_WIDE.includes(example.kind) ? "Cluster" : "Namespaced",
        names: { kind: example.kind, plural },
        versions: [{ name: version, served: true, storage: true, schema, subresources }],
      },
    });
    await eventually(() => this.request("GET", this.collectionOf(example)));
    return definition;
  }

  authorizeTenant() {
    return this.create({
      apiVersion: "rbac.authorization.k8s.io/v1",
      kind: "ClusterRoleBinding",
      metadata: { name: "tenant" },
      roleRef: { kind: "ClusterRole", name: "cluster-admin" },
      subjects: [{ kind: "User", name: "tenant" }],
    });
  }

  /** With no share of the server, a request of the tenant's gets 429 whenever another is being served. */
  throttleTenant() {
    const common = { apiVersion: "flowcontrol.apiserver.k8s.io/v1", metadata: { name: "tenant" } };
    const limited = { nominalConcurrencyShares: 0, borrowingLimitPercent: 0, limitResponse: { type: "Reject" } };
    const rule = {
      subjects: [{ kind: "User", user: { name: "tenant" } }],
      resourceRules: [{ verbs: ["*"], apiGroups: ["*"], resources: ["*"], clusterScope: true }],
      nonResourceRules: [{ verbs: ["*"], nonResourceURLs: ["*"] }],
    };
    return this.create(
      { ...common, kind: "PriorityLevelConfiguration", spec: { type: "Limited", limited } },
      { ...common, kind: "FlowSchema", spec: { priorityLevelConfiguration: { name: "tenant" }, rules: [rule] } },
    );
  }

  async throttledRequests() {
    let count = 0;
    for await (const line of await this.client.lines("/metrics", new AbortController().signal, 10_000))
      if (/^apiserver_flowcontrol_rejected_requests_total.*"tenant"/.test(line))
        count += Number(line.split(" ").at(-1));
    return count;
  }

  file(name) {
    return path.join(this.folder, name);
  }

  async list(example) {
    const { items } = await this.request("GET", this.collectionOf(example, true));
    return items.map((item) => ({ apiVersion: example.apiVersion, kind: example.kind, ...item }));
  }

  run(name, flags, file = program(name, name.startsWith("kube-") ? this.release : undefined)) {
    this.spawn(
      name,
      file,
      Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`),
    );
  }

  spawn(name, file, args) {
    const log = openSync(this.file(`${name}.log`), "a");
    this.children[name] = spawn(file, args, { cwd: this.folder, stdio: ["ignore", log, log] });
  }

  runControllers(others = []) {
    this.run("kube-controller-manager", {
      kubeconfig: this.kubeconfig(this.port),
      controllers: ["job-controller", "garbage-collector-controller", ...others].join(),
      "leader-elect": false,
      "secure-port": 0,
      "kube-api-qps": 500,
      "kube-api-burst": 500,
    });
  }

  /** With the rights of the stock scheduler, and no more. `config` holds fields of a KubeSchedulerConfiguration. */
  runScheduler(name, { clientConnection, ...config }, file) {
    const whole = {
      apiVersion: "kubescheduler.config.k8s.io/v1",
      kind: "KubeSchedulerConfiguration",
      leaderElection: { leaderElect: false },
      clientConnection: { kubeconfig: this.kubeconfig(this.port, "scheduler"), qps: -1, ...clientConnection },
      ...config,
    };
    writeFileSync(this.file(`${name}.json`), JSON.stringify(whole));
    this.run(name, { config: `${name}.json`, "secure-port": 0, v: process.env.SCHEDULER_VERBOSITY ?? 0 }, file);
  }

  async kill(name, signal = "SIGKILL") {
    const child = this.children[name];
    if (child?.kill(signal)) await once(child, "exit");
  }

  async stop() {
    for (const name of Object.keys(this.children).reverse()) await this.kill(name);
    rmSync(this.folder, { recursive: true });
  }
}
