// Kubeconfigs as kubectl reads them, against a server on loopback that says what it was sent.
import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import { tmpdir } from "node:os";
import path from "node:path";
import { after, test } from "node:test";
import { dump } from "js-yaml";
import { generate } from "selfsigned";
import { KubeClient } from "../dist/kube/client.js";
import { findContext } from "../dist/kube/kubeconfig.js";

const root = mkdtempSync(path.join(tmpdir(), "topofit-"));
Object.assign(process.env, { HOME: root, USERPROFILE: root, KUBECONFIG: "", KUBERNETES_SERVICE_HOST: "" });

const extensions = [{ name: "subjectAltName", altNames: [{ type: 7, ip: "127.0.0.1" }] }];
const identity = await generate([{ name: "commonName", value: "holder" }], { keyType: "ec", extensions });
function echo({ url, headersDistinct, socket }, response) {
  response.statusCode = url === "/refused" ? 401 : 200;
  const headers = Object.entries(headersDistinct).filter(([name]) => /^(authorization|impersonate)/.test(name));
  const sent = headers.map(([name, values]) => [name, Buffer.from(values.join(" + "), "latin1").toString()]);
  response.end(JSON.stringify({ ...Object.fromEntries(sent), certificate: socket.getPeerCertificate?.().subject?.CN }));
}
const tls = { cert: identity.cert, key: identity.private, requestCert: true, rejectUnauthorized: false };
const servers = [https.createServer(tls, echo), http.createServer(echo)];
await Promise.all(servers.map((server) => once(server.listen(0, "127.0.0.1"), "listening")));
const [secure, plain] = servers.map((server) => `127.0.0.1:${server.address().port}`);
after(() => {
  for (const server of servers) server.close().closeAllConnections();
  rmSync(root, { recursive: true });
});

/** Writes the files into a new folder, and returns the path of one by its name. */
function folderOf(files) {
  const folder = mkdtempSync(path.join(root, "case-"));
  for (const [name, content] of Object.entries(files))
    writeFileSync(path.join(folder, name), typeof content === "string" ? content : dump(content), { mode: 0o755 });
  return (name) => path.join(folder, name);
}

const config = ({ name = "a", current = name, namespace, cluster, user } = {}) => ({
  "current-context": current,
  contexts: [{ name, context: { cluster: name, user: name, ...(namespace && { namespace }) } }],
  clusters: [{ name, cluster: { server: `https://${secure}`, "certificate-authority": "ca.crt", ...cluster } }],
  users: user ? [{ name, user }] : null,
});

async function connect({ files, ...fields }) {
  const file = folderOf({ config: config(fields), "ca.crt": identity.cert, ...files });
  const client = await KubeClient.connect(file("config"));
  const ask = (url = "/") => client.request("GET", url, new AbortController().signal);
  const runs = () => readFileSync(file("plugin.log"), "utf8").trim().split("\n").map(JSON.parse);
  return { ask, file, runs };
}

const EXEC = "client.authentication.k8s.io/v1";
/** A user whose plugin prints this status, and logs what it is told. */
const withPlugin = (status, exec) => ({
  user: {
    exec: { apiVersion: EXEC, command: "./plugin", env: [{ name: "STATUS", value: JSON.stringify(status) }], ...exec },
  },
  files: {
    plugin: `#!/bin/sh
printf '%s\\n' "$KUBERNETES_EXEC_INFO" >> "$0.log"
printf '{"apiVersion": "${EXEC}", "kind": "ExecCredential", "status": %s}' "$STATUS"`,
  },
});

const bearer = (token) => ({ authorization: `Bearer ${token}` });
const users = [
  { name: "no user", want: {} },
  { name: "a token", user: { token: "t" }, want: bearer("t") },
  { name: "a password", user: { username: "u", password: "p" }, want: { authorization: `Basic ${btoa("u:p")}` } },
  { name: "a token file", user: { token: "old", tokenFile: "token" }, files: { token: "t\n" }, want: bearer("t") },
  {
    name: "a certificate",
    user: { "client-certificate": "ca.crt", "client-key-data": btoa(identity.private) },
    want: { certificate: "holder" },
  },
  { name: "a plugin's token", ...withPlugin({ token: "t" }), want: bearer("t") },
  {
    name: "a plugin's certificate",
    ...withPlugin({ clientCertificateData: identity.cert, clientKeyData: identity.private }),
    want: { certificate: "holder" },
  },
  {
    name: "a token beside a plugin",
    user: { token: "t", exec: { apiVersion: EXEC, command: "./absent" } },
    want: bearer("t"),
  },
  {
    name: "impersonation",
    user: { as: "zoë", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": { "example.com/team": ["x"] } },
    want: {
      "impersonate-user": "zoë",
      "impersonate-uid": "7",
      "impersonate-group": "a + b",
      "impersonate-extra-example.com%2fteam": "x",
    },
  },
  {
    name: "an http:// server, which is sent no credentials",
    cluster: { server: `http://${plain}/` },
    user: { token: "t", as: "u" },
    want: { "impersonate-user": "u" },
  },
  { name: "a server without a scheme", cluster: { server: plain }, want: {} },
];
for (const { name, want, ...fields } of users)
  test(`a kubeconfig with ${name}`, async () => assert.deepEqual(await (await connect(fields)).ask(), want));

test("requests go through the proxy-url, with the plugin's certificate", async (t) => {
  const tunnels = [];
  servers[1].once("connect", ({ url }, socket) => {
    tunnels.push(url);
    const upstream = net.connect(servers[0].address().port, "127.0.0.1");
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    socket.pipe(upstream).pipe(socket);
    t.after(() => (socket.destroy(), upstream.destroy()));
  });
  const { ask } = await connect({
    ...withPlugin({ clientCertificateData: identity.cert, clientKeyData: identity.private }),
    cluster: { "proxy-url": `http://${plain}` },
  });
  assert.deepEqual([await ask(), tunnels], [{ certificate: "holder" }, [secure]]);
});

const renewals = [
  { name: "no expiry", status: { token: "t" }, want: 1 },
  { name: "time left", status: { token: "t", expirationTimestamp: "2999-01-01T00:00:00Z" }, want: 1 },
  { name: "no time left", status: { token: "t", expirationTimestamp: "2001-01-01T00:00:00Z" }, want: 2 },
  { name: "a refusal", status: { token: "t" }, url: "/refused", want: 2 },
];
for (const { name, status, url, want } of renewals) {
  test(`two bursts of requests on a credential with ${name} run the plugin ${want} time(s)`, async () => {
    const { ask, runs } = await connect(withPlugin(status));
    await Promise.allSettled([ask(url), ask(url)]);
    await Promise.all([ask(), ask()]);
    assert.equal(runs().length, want);
  });
}

test("a token file is read again once its token is refused", async () => {
  const { ask, file } = await connect({ user: { tokenFile: "token" }, files: { token: "old" } });
  await assert.rejects(ask("/refused"));
  writeFileSync(file("token"), "new");
  assert.deepEqual(await ask(), bearer("new"));
});

test("a plugin is told of the cluster if it asks", async () => {
  const { ask, runs } = await connect({
    ...withPlugin({ token: "t" }, { provideClusterInfo: true, interactiveMode: "Never" }),
    cluster: { extensions: [{ name: "client.authentication.k8s.io/exec", extension: { port: 1 } }] },
  });
  await ask();
  const cluster = {
    server: `https://${secure}`,
    "certificate-authority-data": btoa(identity.cert),
    config: { port: 1 },
  };
  assert.deepEqual(runs(), [{ kind: "ExecCredential", apiVersion: EXEC, spec: { interactive: false, cluster } }]);
});

const faults = [
  [withPlugin({}, { command: "./absent", installHint: "Install\nit." }), /absent is not installed. Install it.$/],
  [withPlugin({}, { command: "false" }), /plugin false failed with exit status 1$/],
  [withPlugin({}, { command: "echo", args: ["secret"] }), /printed no ExecCredential: invalid JSON$/],
  [withPlugin({}), /status: expected a token, or a certificate and its key$/],
  [{ user: { tokenFile: "absent" } }, /no such file.*absent/],
  [{ user: { "as-groups": ["a"] } }, /users\[0\].user.as: missing/],
  [{ current: "b" }, /there is no context b \(there are: a\)$/],
  [{ current: "" }, /no current context is set; give --context/],
  [{ files: { config: "token: secret\n\tusers: []" } }, /config: line 2: invalid YAML: (?!.*secret)/s],
];
for (const [fields, message] of faults) {
  test(`a fault is named: ${message.source}`, () =>
    assert.rejects(
      connect(fields).then(({ ask }) => ask()),
      message,
    ));
}

const file = folderOf({
  first: config({ namespace: "first" }),
  namesake: config({ namespace: "namesake" }),
  other: config({ name: "b", namespace: "other" }),
  pointer: { "current-context": "b" },
  empty: "",
});
mkdirSync(path.join(root, ".kube"));
writeFileSync(path.join(root, ".kube/config"), dump(config({ namespace: "home" })));
const searches = [
  { name: "without KUBECONFIG, the one at home counts", list: [], want: "home" },
  { name: "of a name in two files, the first counts", list: ["first", "namesake"], want: "first" },
  { name: "the first current context counts", list: ["other", "first"], want: "other" },
  { name: "a context may be in another file", list: ["pointer", "first", "other"], want: "other" },
  { name: "absent and empty files are passed over", list: ["absent", "empty", "first"], want: "first" },
  { name: "--context replaces the current one", list: ["first", "other"], context: "b", want: "other" },
  { name: "--kubeconfig replaces the list", list: ["first"], kubeconfig: file("namesake"), want: "namesake" },
];
for (const { name, list, want, ...choice } of searches) {
  test(name, async () => {
    process.env.KUBECONFIG = list.map(file).join(path.delimiter);
    assert.equal((await findContext(choice)).namespace, want);
  });
}
