import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { test } from "node:test";
import { plainRefusal } from "../dist/model/plain-refusal.js";
import { BLOCK, gang, RACK, racks, range } from "./support/objects.js";
import { BIN } from "./support/service.js";

const rackNames = range(8, (index) => `us-central1-rack-${index}`);
const objects = [
  ...racks({ b1: Object.fromEntries(rackNames.map((name) => [name, range(8, () => 1)])) }),
  ...gang("wide", 60, { required: BLOCK }),
  ...gang("refused", 6, { required: RACK }),
];
const run = (line, COLUMNS = "") =>
  spawnSync(process.execPath, [BIN, ...line.split(" "), "-f", "-"], {
    env: { ...process.env, COLUMNS },
    encoding: "utf8",
    input: JSON.stringify(objects),
  }).stdout;

test("a large gang's domains are counted, and a refusal leads with its cause", () => {
  const output = run("place");
  assert.match(output, /^default\/wide .* block b1; 8 racks; 60 nodes$/m);
  assert.match(output, /^NOT PLACED\nGang default\/refused needs 6 pods in one example.com\/rack/m);
  assert.doesNotMatch(output, /nodes are available/);
  assert.match(run("place -o json"), /For one pod, 4\/64 nodes are available/);
});

for (const line of ["place", "explain refused", "queue"]) {
  test(`\`${line}\` fits a narrow terminal, and loses no word`, () => {
    const [narrow, piped] = [run(line, "76"), run(line)];
    const widthOf = (text) => Math.max(...text.split("\n").map(({ length }) => length));
    assert.ok(widthOf(piped) > 76 && widthOf(narrow) <= 76, narrow);
    assert.deepEqual(narrow.split(/\s+/), piped.split(/\s+/));
  });
}

for (const [message, sentences] of [
  ["0/6 nodes are available: 6 Insufficient cpu.", ["No node can take the pod: 6 Insufficient cpu."]],
  ["0/0 nodes are available.", ["The cluster has no nodes."]],
  [
    "Gang a/b needs 9 pods. For one pod, 30/40 nodes are available: 10 Insufficient cpu.",
    ["Gang a/b needs 9 pods.", "10 of 40 nodes cannot take even one of its pods: 10 Insufficient cpu."],
  ],
]) {
  test(`"${message}" is reworded`, () => assert.deepEqual(plainRefusal(message), sentences));
}
