// Reaching the service with the tools that people use: grpcurl, and certificates from openssl.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { after, test } from "node:test";
import { credentials, status } from "@grpc/grpc-js";
import { node, pod } from "../support/objects.js";
import { BIN, Client, eventually, startService } from "../support/service.js";
import { program } from "./control-plane.js";

const folder = mkdtempSync(path.join(tmpdir(), "topofit-tls-"));
const file = (name) => path.join(folder, name);
after(() => rmSync(folder, { recursive: true }));

function issue(name, authority) {
  const signed = authority
    ? [
        "-CA",
        `${authority}.crt`,
        "-CAkey",
        `${authority}.key`,
        "-addext",
        "subjectAltName=DNS:localhost",
        "-addext",
        "basicConstraints=CA:FALSE",
      ]
    : [];
  const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", `${name}.key`];
  execFileSync(
    program("openssl"),
    ["req", "-x509", ...key, "-out", `${name}.crt`, "-subj", `/CN=${name}`, "-days", "1", ...signed],
    { cwd: folder, stdio: "ignore" },
  );
}
for (const authority of ["old", "new"]) {
  issue(authority);
  for (const holder of ["server", "client"]) issue(`${authority}-${holder}`, authority);
}

function install(authority) {
  for (const [from, to] of [
    [".crt", "ca.crt"],
    ["-server.crt", "tls.crt"],
    ["-server.key", "tls.key"],
  ])
    copyFileSync(file(authority + from), file(to));
}

async function ask({ address }, trusted, holder) {
  const identity = holder ? [`${holder}-client.key`, `${holder}-client.crt`] : [];
  const channel = trusted
    ? credentials.createSsl(...[`${trusted}.crt`, ...identity].map((name) => readFileSync(file(name))))
    : undefined;
  const client = new Client(address.replace("127.0.0.1", "localhost"), channel);
  return client.call("status").finally(() => client.grpc.close());
}

const identity = ["--tls-cert", file("tls.crt"), "--tls-key", file("tls.key")];
const refused = { code: status.UNAVAILABLE };

test("with TLS alone, any client that trusts it is served, and none in plain text", async (t) => {
  install("old");
  const service = await startService("--no-cluster", ...identity);
  t.after(() => service.stop());
  assert.ok((await eventually(() => ask(service, "old"))).leader);
  await assert.rejects(ask(service), refused);
});

test("with mutual TLS only the authority's clients are served, and new certificates need no restart", async (t) => {
  install("old");
  const service = await startService("-f", "examples/gpu-cluster", ...identity, "--tls-client-ca", file("ca.crt"));
  t.after(() => service.stop());
  await eventually(() => ask(service, "old", "old"));
  await assert.rejects(ask(service, "old"), refused);
  await assert.rejects(ask(service, "old", "new"), refused);

  install("new");
  await eventually(() => ask(service, "new", "new"));
  await assert.rejects(ask(service, "new", "old"), refused);
  const tls = ["--tls-ca", file("new.crt"), "--tls-cert", file("new-client.crt"), "--tls-key", file("new-client.key")];
  assert.match(
    String(
      execFileSync(process.execPath, [
        BIN,
        "place",
        "--server",
        service.address.replace("127.0.0.1", "localhost"),
        ...tls,
      ]),
    ),
    /9 of 9/,
  );
});

test("grpcurl needs nothing but the address", async (t) => {
  const service = await startService("--no-cluster");
  t.after(() => service.stop());
  await service.push(node("n", { has: { gpu: 1 } }));
  const call = (method, request) =>
    JSON.parse(
      execFileSync(program("grpcurl"), ["-plaintext", "-d", JSON.stringify(request), service.address, method]),
    );
  const described = execFileSync(program("grpcurl"), ["-plaintext", service.address, "describe"], { encoding: "utf8" });
  assert.match(described, /\/\/ .+\n *rpc Place /);
  assert.equal(call("grpc.health.v1.Health/Check", {}).status, "SERVING");
  const { placements, reservations } = call("topofit.v1.PlacementService/Place", {
    request_id: "1",
    reserve: true,
    pods: [JSON.stringify(pod("p"))],
  });
  assert.deepEqual([placements, reservations.length], [[{ pod: "default/p", node: "n" }], 1]);
});
