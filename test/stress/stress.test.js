// `SEED=n HISTORIES=1 npm run test:stress` replays the history that a failure names.
import assert from "node:assert/strict";
import { test } from "node:test";
import { runHistory } from "./history.js";

const [first, count] = [Number(process.env.SEED ?? 1), Number(process.env.HISTORIES ?? 1000)];

test(`${count} histories with crashes, lapsed leases, lost replies and late events all converge`, async () => {
  let [started, failures] = [0, []];
  for (let seed = first; seed < first + count; seed++)
    started += await runHistory(seed).catch(
      (error) => (failures.push(`SEED=${seed}: ${error.stack.split("\n").slice(0, 2).join()}`), 0),
    );
  assert.deepEqual(failures, []);
  assert.ok(count === 1 || started > count, `only ${started} gangs started`);
});
