import assert from "node:assert/strict";
import { range } from "../test/support/objects.js";

const CONNECTIONS = 64;

export const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];

export async function inParallel(items, work) {
  const queue = items.entries();
  await Promise.all(
    range(CONNECTIONS, async () => {
      for (const [index, item] of queue) await work(item, index);
    }),
  );
}

/** From `start`, or from the first event of this type, until the watch of `path` has had `count` of them. */
export async function secondsUntil(plane, { path, type, count, fromFirst = false }, start) {
  let version = (await plane.request("GET", `${path}&limit=1`)).metadata.resourceVersion;
  let [seen, firstMs, last] = [0, fromFirst ? undefined : performance.now(), undefined];
  const [started, stop] = [start(), new AbortController()];
  while (seen < count) {
    for await (last of await plane.client.lines(`${path}&watch=1&resourceVersion=${version}`, stop.signal, 300_000)) {
      assert.ok(!last.startsWith('{"type":"ERROR"'), last);
      if (!last.startsWith(`{"type":"${type}"`)) continue;
      firstMs ??= performance.now();
      if (++seen === count) break;
    }
    version = last ? JSON.parse(last).object.metadata.resourceVersion : version;
  }
  const seconds = (performance.now() - firstMs) / 1000;
  stop.abort();
  await started;
  return seconds;
}
