// Selectors against Kubernetes' own compiler: a match, no match and an error must each be the same.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { compileSelector } from "../../dist/formats/devices/selector.js";
import { EXPRESSIONS } from "./expressions.js";
import { DeviceOracle } from "./oracle.js";

const oracle = new DeviceOracle();
after(() => oracle.stop());

const gpu = (model, index, version, memory, more) => ({
  driver: "gpu.example.com",
  attributes: { model, index, version: { version }, ...more },
  capacity: { memory: { value: memory } },
});
const DEVICES = [
  gpu({ string: "H100" }, { int: 4 }, "9.0.0", "80Gi", {
    healthy: { bool: true },
    "resource.kubernetes.io/pcieRoot": { string: "pci0000:00" },
  }),
  gpu({ string: "a100 é" }, { int: 0 }, "9.0.0-rc.1", "1500m", { "gpu.example.com/healthy": { bool: false } }),
  // The same names with other types.
  gpu({ int: 100 }, { string: "4" }, "7.5.0", "0", { healthy: { string: "true" } }),
  { driver: "nic.example.com", attributes: { model: { string: "H100" } }, allowMultipleAllocations: true },
  { driver: "gpu.example.com" },
];

/** What topofit lacks, and answers with a fault: some libraries, optional items, and `==` before `in` without brackets. */
const LACKING = /isURL|isIP|\.format\(|^\[\?|== 1 in/;

function descriptionOf({ driver, attributes = {}, capacity = {}, allowMultipleAllocations = false }) {
  const qualified = (values, spell) =>
    Object.fromEntries(
      Object.entries(values).map(([name, value]) => [name.includes("/") ? name : `${driver}/${name}`, spell(value)]),
    );
  return {
    driver,
    attributes: qualified(attributes, (value) => Object.entries(value)[0].join(":")),
    capacity: qualified(capacity, ({ value }) => value),
    allowMultipleAllocations,
  };
}

test("every selector gives Kubernetes' answer on every device", async () => {
  const descriptions = DEVICES.map(descriptionOf);
  const differences = [];
  for (const expression of EXPRESSIONS) {
    const verdicts = descriptions.map(compileSelector(expression));
    const answers = await Promise.all(DEVICES.map((device) => oracle.select(expression, device.driver, device)));
    const ours = verdicts.map((verdict) => (verdict.fault === undefined ? verdict : "error")).join();
    const theirs = answers.map(({ matches }) => matches ?? "error").join();
    if (ours === theirs || (LACKING.test(expression) && verdicts.every(({ fault }) => fault))) continue;
    const causes = [verdicts[0].fault, answers.findLast(({ error }) => error)?.error].filter(Boolean);
    differences.push(`${expression}: ${ours}, not ${theirs} (${causes.join("; ")})`);
  }
  assert.equal(differences.length, 0, differences.join("\n"));
});
