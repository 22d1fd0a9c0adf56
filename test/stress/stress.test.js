// `SEED=n HISTORIES=1 npm run test:stress` replays the history that a failure names.
import assert from "node:assert/strict";
import { test } from "node:test";
import { runHistory } from "./history.js";

const [first, count] = [Number(process.env.SEED ?? 1), Number(process.env.HISTORIES ?? 1000)];

test(`${count} histories with crashes, lapsed leases, lost replies and late events all converge`, async () => {
  const [sums, failures] = [{ started: 0, evicted: 0 }, []];
  for (let seed = first; seed < first + count; seed++) {
    try {
      for (const [name, number] of Object.entries(await runHistory(seed))) sums[name] += number;
    } catch (error) {
      failures.push(`SEED=${seed}: ${error.stack.split("\n").slice(0, 2).join()}`);
    }
  }
  assert.deepEqual(failures, []);
  assert.ok(
    count < 50 || (sums.started > count && sums.evicted > count / 4),
    `too little happened: ${JSON.stringify(sums)}`,
  );
});

test("a gang that was placed beside a member already deleted does not stay partial", () => runHistory(595));
