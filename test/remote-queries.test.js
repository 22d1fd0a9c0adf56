// A question gets the same bytes from a service as from the files that the service was given.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { BIN, startService } from "./support/service.js";

const cwd = fileURLToPath(new URL("../examples", import.meta.url));
const run = (command) =>
  new Promise((resolve) => {
    execFile(process.execPath, [BIN, ...command.split(" ")], { cwd }, (error, stdout, stderr) =>
      resolve({ status: error?.code ?? 0, stdout, stderr }),
    );
  });

const RUNNING = "gpu-cluster/nodes.yaml gpu-cluster/running.yaml";
const WAITING = "gpu-cluster/work.yaml tune.yaml";
/** Each has the files that only the question brings, and something that its answer must show. */
const questions = [
  ["defrag", WAITING, /starts after 1 move/],
  ["defrag -o json", WAITING, /"verdict":"planned"/],
  ["defrag --max-moves 0 -o json", WAITING, /"verdict":"no-plan"/],
  ["defrag --free node --max-moves 4 -o json", "", /"freed"/],
  ["drain gpu-a1 -o json", "", /"drained"/],
  ["drain --cheapest rack -o json", WAITING, /"ranking"/],
  ["capacity -o json", "", /"largestGang"/],
  ["capacity --by node -o json", WAITING, /"strandedBy"/],
  ["explain lab/tune", WAITING, /ANY ONE OF THESE/],
  ["explain lab/tune -o json", WAITING, /"kind":"move"/],
];

test("defrag, drain, capacity and explain answer alike through --server and from files", async (t) => {
  const service = await startService("-f", ...RUNNING.split(" ").map((file) => `${cwd}/${file}`));
  t.after(() => service.stop());
  for (const [question, files, shows] of questions) {
    await t.test(question, async () => {
      const [local, remote] = await Promise.all([
        run(`${question} -f ${RUNNING} ${files}`.trim()),
        run(`${question} --server ${service.address}${files && ` -f ${files}`}`),
      ]);
      assert.match(local.stdout, shows, local.stderr);
      assert.deepEqual(remote, local);
    });
  }
});
