// The service's latency and memory on 5,000 nodes and 150,000 pods: `npm run bench:service [SOAK_MINUTES]`.
// NODES and PODS set other sizes.
// Pods come and go through Push, which feeds the same model as a watch does.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";
import { chunks } from "../dist/model/collections.js";
import { burstable, node, pod, range } from "../test/support/objects.js";
import { Client, placing, startService } from "../test/support/service.js";
import { halfFullCluster, worker } from "./cluster.js";

const [NODES, PODS] = [Number(process.env.NODES ?? 5000), Number(process.env.PODS ?? 150_000)];
const [EVENTS_PER_PUSH, PUSH_INTERVAL_MS] = [10, 10];
const NODE_CHANGE_INTERVAL_MS = 10;
const SAMPLES = 5000;

/** A small pod with the metadata that a Deployment's pods have. */
function resident(serial) {
  const app = `app-${serial % 2000}`;
  return pod(`${app}-7c9d5b6f48-${serial}`, {
    namespace: `team-${serial % 50}`,
    labels: { app, "pod-template-hash": "7c9d5b6f48", "app.kubernetes.io/version": "1.4.2" },
    annotations: { "prometheus.io/scrape": "true", "cni.example.com/pod-ip": `198.51.100.${serial % 250}/32` },
    metadata: {
      uid: randomUUID(),
      creationTimestamp: "2026-01-01T00:00:00Z",
      ownerReferences: [{ kind: "ReplicaSet", name: `${app}-7c9d5b6f48`, controller: true }],
    },
    nodeName: `n${String(serial % NODES).padStart(6, "0")}`,
    containers: [burstable("main", { cpu: `${10 + (serial % 20)}m`, memory: "64Mi" })],
    status: { phase: "Running", startTime: new Date(isMainThread ? 0 : Date.now()).toISOString() },
  });
}

/** Replaces the oldest pods at a steady rate: half of the events are deletions and half are new pods. */
async function churn({ address, residents }) {
  const client = new Client(address);
  const half = EVENTS_PER_PUSH / 2;
  let [events, running] = [0, true];
  parentPort.once("message", () => (running = false));
  const startedMs = performance.now();
  for (let oldest = 0, dueMs = startedMs; running; oldest += half, dueMs += PUSH_INTERVAL_MS) {
    await sleep(dueMs - performance.now());
    await client.push(
      range(half, (i) => resident(oldest + residents + i)),
      range(half, (i) => resident(oldest + i)),
    );
    events += EVENTS_PER_PUSH;
  }
  parentPort.postMessage((1000 * events) / (performance.now() - startedMs));
  client.grpc.close();
}

/** Changes to one node, as the objects to push and to delete. */
function nodeChanges(nodes) {
  const changed = (i, change) => [change(nodes[(i * 37) % nodes.length])];
  const labelled = (i) => (one) => ({ ...one, metadata: { ...one.metadata, labels: { ...one.metadata.labels, i } } });
  const spare = (i) => node(`m${i}`, { labels: nodes[0].metadata.labels });
  return {
    "a heartbeat, which changes nothing": (i) => changed(i, (one) => one),
    "a new label": (i) => changed(i, labelled(`${i}`)),
    "a taint": (i) =>
      changed(i >> 1, (one) => ({ ...one, spec: { taints: i % 2 ? [] : [{ key: "k", effect: "NoSchedule" }] } })),
    "a node that comes or goes": (i) => (i % 2 ? [[], spare(i - 1)] : [spare(i)]),
  };
}

/** Alternates an empty message with placing and reserving one pod. `before` and the release are not timed. */
async function latencies(call, samples, before) {
  const [pings, places] = [[], []];
  const timed = async (list, send) => {
    const startedMs = performance.now();
    const answer = await send();
    list.push(1000 * (performance.now() - startedMs));
    return answer;
  };
  for (let i = 0; i < samples; i++) {
    const request = placing(pod("new", { wants: worker, metadata: { uid: randomUUID() } }));
    await before?.(i);
    await timed(pings, () => call());
    const { value } = await timed(places, () => call("place", request));
    assert.equal(value.reservations?.length, 1, value.message);
    await call("release", { requestId: randomUUID(), reservation: value.reservations[0].id, unbound: [] });
  }
  const quantile = (list, share) => list.toSorted((a, b) => a - b)[Math.floor(share * list.length)];
  const mean = places.reduce((sum, time) => sum + time) / samples;
  const longestMs = [...pings, ...places].reduce((most, time) => Math.max(most, time)) / 1000;
  return { longestMs, ping: quantile(pings, 0.5), mean, median: quantile(places, 0.5), p99: quantile(places, 0.99) };
}

async function main(soakMinutes) {
  const service = await startService("--no-cluster", "--no-cluster-metrics");
  try {
    const { objects } = halfFullCluster(NODES);
    const residents = PODS - objects.filter(({ kind }) => kind === "Pod").length;
    for (const batch of chunks(objects, 500)) await service.push(batch);
    for (const serials of chunks(range(residents), 500)) await service.push(serials.map(resident));
    const memory = async () => `${Math.round((await service.metric("process_resident_memory_bytes")) / 2 ** 20)} MiB`;
    const call = service.session();
    await latencies(call, SAMPLES);
    const quiet = await latencies(call, SAMPLES);
    const show = (microseconds) => `${Math.round(microseconds)} µs (${(microseconds / quiet.ping).toFixed(1)}x)`;
    console.log(
      `empty message: ${Math.round(quiet.ping)} µs; place and reserve: median ${show(quiet.median)}, p99 ${show(quiet.p99)}`,
    );

    const nodes = objects.filter(({ kind }) => kind === "Node");
    let unchanged;
    for (const [name, change] of Object.entries(nodeChanges(nodes))) {
      const { median } = await latencies(call, SAMPLES / 10, (i) => service.push(...change(i)));
      console.log(
        `right after ${name}: median ${Math.round(median)} µs, ${(median / (unchanged ??= median)).toFixed(2)}x`,
      );
    }
    const [changes, made] = [Object.values(nodeChanges(nodes)).slice(1), [0, 0, 0]];
    let [turn, dueMs] = [0, performance.now()];
    const amidChanges = await latencies(call, SAMPLES, async () => {
      if (performance.now() < dueMs) return;
      dueMs = performance.now() + NODE_CHANGE_INTERVAL_MS;
      turn = (turn + 1) % changes.length;
      await service.push(...changes[turn](made[turn]++));
    });
    console.log(`under 100 such changes a second: mean ${(amidChanges.mean / quiet.mean).toFixed(2)}x the quiet one`);

    const churner = new Worker(new URL(import.meta.url), { workerData: { address: service.address, residents } });
    await sleep(3000);
    const busy = await latencies(call, 2 * SAMPLES);
    console.log(
      `while pods come and go: median ${show(busy.median)}, p99 ${show(busy.p99)}, longest ${busy.longestMs.toFixed(0)} ms; resident memory ${await memory()}`,
    );
    for (let minute = 1; minute <= soakMinutes; minute++) {
      for (const endMs = Date.now() + 60_000; Date.now() < endMs; await sleep(100)) await latencies(call, 20);
      console.log(`minute ${minute}: ${await memory()}`);
    }
    churner.postMessage("stop");
    console.log(`${Math.round((await once(churner, "message"))[0])} pod events a second`);
  } finally {
    await service.stop();
  }
}

await (isMainThread ? main(Number(process.argv[2] ?? 0)) : churn(workerData));
