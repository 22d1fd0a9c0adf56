import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { after, test } from "node:test";
import { withConfiguration } from "../dist/cli/configuration.js";

const folder = mkdtempSync(path.join(tmpdir(), "topofit-"));
const config = path.join(folder, "topofit.yaml");
after(() => rmSync(folder, { recursive: true }));

function read(text, flags = {}) {
  writeFileSync(config, text.includes("apiVersion") ? text : `apiVersion: topofit.io/v1\nkind: Configuration\n${text}`);
  return withConfiguration({ config, ...flags });
}

test("the manual's example is read, and flags override it", async () => {
  const [, example] = /```yaml\n(.*?)```/s.exec(
    readFileSync(new URL("../docs/configuration.md", import.meta.url), "utf8"),
  );
  const { strategy, weights, starvation, loadScoring } = await read(example, {
    strategy: "least-allocated",
    weights: { cpu: 2 },
  });
  assert.deepEqual([strategy, weights], ["least-allocated", { cpu: 2, "nvidia.com/gpu": 5 }]);
  assert.deepEqual([starvation.afterMs, loadScoring], [1_800_000, { targetUtilization: 60 }]);
});

test("a load file is found beside the configuration", async () => {
  assert.equal((await read("load: { source: load.json }")).load, path.join(folder, "load.json"));
});

const mistakes = [
  ["apiVersion: topofit.io/v2\nkind: Configuration", /apiVersion.*topofit.io\/v1/],
  ["stratgy: least-allocated", /stratgy/],
  ["strategy: best", /strategy.*most-allocated/],
  ["weights: { cpu: heavy }", /weights.cpu.*a number/],
  ["weights: { cpu: -1 }", /the weight of cpu must be from 0/],
  ["starvation: { after: 10 }", /starvation.after/],
  ["starvation: { afterwards: 10m }", /afterwards/],
  ["load: { targetUtilization: 100 }", /targetUtilization must be from 1 to 99/],
  ["load: { interval: 1ms }", /at least 100ms/],
  ["preemption: true", /preemption/],
];
for (const [text, message] of mistakes)
  test(`refused: ${text}`, () => assert.rejects(read(text), { name: "InputError", message }));
