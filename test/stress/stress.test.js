// `SEED=n HISTORIES=1 npm run test:stress` replays the history that a failure names.
import assert from "node:assert/strict";
import { test } from "node:test";
import { runHistory } from "./history.js";
import { runWorkloadHistory } from "./workload-history.js";

const first = Number(process.env.SEED ?? 1);
/** The two kinds have half each. */
const count = Math.ceil(Number(process.env.HISTORIES ?? 1000) / 2);

/** `least` has, for each thing that a history counts, how often it must happen in one on average. */
async function allConverge(t, run, least) {
  const [sums, failures] = [{}, []];
  for (let seed = first; seed < first + count; seed++) {
    try {
      for (const [name, number] of Object.entries(await run(seed))) sums[name] = (sums[name] ?? 0) + number;
    } catch (error) {
      failures.push(`SEED=${seed}: ${error.stack.split("\n").slice(0, 2).join()}`);
    }
  }
  t.diagnostic(JSON.stringify(sums));
  assert.deepEqual(failures, []);
  // A replay is too short for averages.
  for (const [name, share] of count < 100 ? [] : Object.entries(least))
    assert.ok(sums[name] > share * count, `too little happened: ${JSON.stringify(sums)}`);
}

test(`${count} histories with crashes, lapsed leases, lost replies and late events all converge`, (t) =>
  allConverge(t, runHistory, { started: 1, evicted: 0.25 }));

test(`${count} histories of seats, devices, suspensions and the plugin's calls leave nothing behind`, (t) =>
  allConverge(t, runWorkloadHistory, { seats: 0.2, allocations: 0.2, suspensions: 0.05, doubts: 0.02, vetoes: 0.02 }));
