// Runs `topofit serve` as a process of its own, on loopback, and talks to it as any client would.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { credentials } from "@grpc/grpc-js";
import { PlacementServiceClient } from "../../dist/generated/topofit/v1/service.js";

export const BIN = fileURLToPath(new URL("../../dist/bin/topofit.js", import.meta.url));
export const fileOf = (objects) => ({
  name: "",
  content: { $case: "text", value: JSON.stringify(objects) },
  lenient: false,
});
export const placing = (pods, fields) => ({
  requestId: randomUUID(),
  pods: [pods].flat().map((pod) => JSON.stringify(pod)),
  reserve: true,
  ttlMs: 0,
  pinned: {},
  withSiblings: false,
  withheld: {},
  preempt: false,
  ...fields,
});

/** Retries until the check passes, and fails with its last error. */
export async function eventually(check, timeoutMs = 30_000) {
  for (const endMs = Date.now() + timeoutMs; ; await sleep(25)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > endMs) throw error;
    }
  }
}

/** The sum of the samples whose lines begin so. */
export async function metricAt(port, prefix) {
  const text = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  return text
    .split("\n")
    .reduce((sum, line) => sum + (line.startsWith(prefix) ? Number(line.split(" ").at(-1)) : 0), 0);
}

export class Client {
  constructor(address, channel = credentials.createInsecure()) {
    this.grpc = new PlacementServiceClient(address, channel, { "grpc.use_local_subchannel_pool": 1 });
  }

  call(method, request = {}, options = {}) {
    return new Promise((resolve, reject) =>
      this.grpc[method]({ requestId: randomUUID(), ...request }, options, (error, response) =>
        error ? reject(error) : resolve(response),
      ),
    );
  }

  reserve = (pods, fields) => this.call("place", placing(pods, fields));
  dryRun = (pods) => this.reserve(pods, { reserve: false });
  release = ({ id }, unbound = []) => this.call("release", { reservation: id, unbound });
  veto = ({ id }, pod, fields) =>
    this.call("veto", { reservation: id, pod, nodes: [], avoidMs: 0, reason: "", unbound: [], ...fields });
  push = (objects, deletions = []) => this.call("push", { files: [fileOf(objects)], deletions: [fileOf(deletions)] });
  rank = (pod, nodes = []) => this.call("rank", { pod: JSON.stringify(pod), nodes });

  /** Returns a function that makes one call on a new stream. */
  session() {
    const [stream, waiting] = [this.grpc.session(), new Map()];
    let tag = 0;
    stream
      .on("data", (response) => (waiting.get(response.tag)(response.answer), waiting.delete(response.tag)))
      .on("error", () => {});
    const call = ($case, value) =>
      new Promise((resolve) => {
        waiting.set(++tag, resolve);
        stream.write({ tag, timeoutMs: 0, call: $case && { $case, value } });
      });
    return Object.assign(call, { stream });
  }
}

export async function startService(...args) {
  const listen = ["--listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0"];
  const child = spawn(process.execPath, [BIN, "serve", ...listen, ...args], { stdio: ["ignore", "inherit", "pipe"] });
  const exited = once(child, "exit");
  const log = [];
  const { port, httpPort } = await new Promise((resolve, reject) => {
    createInterface(child.stderr).on("line", (line) => {
      log.push(line.startsWith("{") ? JSON.parse(line) : { msg: line });
      if (log.at(-1).msg === "listening") resolve(log.at(-1));
    });
    exited.then(() => reject(new Error(`the service exited: ${JSON.stringify(log)}`)));
  });
  const address = `127.0.0.1:${port}`;
  const client = new Client(address);
  const get = (path) => fetch(`http://127.0.0.1:${httpPort}${path}`);
  return Object.assign(client, {
    address,
    log,
    get,
    pid: child.pid,
    metric: (prefix) => metricAt(httpPort, prefix),
    async stop(signal = "SIGTERM") {
      child.kill(signal);
      const [code] = await exited;
      client.grpc.close();
      return code;
    },
  });
}
