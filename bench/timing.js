import { once } from "node:events";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";
import Benchmark from "benchmark";
import { baselineScan } from "./baseline.js";

/** The median of its samples, in seconds. */
export function time(run) {
  const benchmark = new Benchmark({ fn: run, maxTime: 1 }).run();
  if (benchmark.error) throw benchmark.error;
  return benchmark.stats.sample.toSorted((a, b) => a - b)[benchmark.stats.sample.length >> 1];
}

/** In a thread of its own: once WebAssembly memory has grown, V8 slows every typed array in the same thread. */
export async function timeBaseline(arrays, request) {
  const [seconds] = await once(new Worker(new URL(import.meta.url), { workerData: { arrays, request } }), "message");
  return seconds;
}

if (!isMainThread) parentPort.postMessage(time(() => baselineScan(workerData.arrays, workerData.request)));
