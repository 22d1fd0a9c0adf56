import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";
import { compileSelector } from "../dist/formats/devices/selector.js";
import { range } from "./support/objects.js";

const gpu = {
  driver: "gpu.nvidia.com",
  attributes: {
    "gpu.nvidia.com/productName": "string:NVIDIA H100: 80GB",
    "gpu.nvidia.com/index": "int:4",
    "gpu.nvidia.com/healthy": "bool:true",
    "gpu.nvidia.com/capability": "version:9.0.0",
    "resource.kubernetes.io/pcieRoot": "string:pci0000:00",
  },
  capacity: { "gpu.nvidia.com/memory": "80Gi" },
  allowMultipleAllocations: false,
};
const OWN = "device.attributes['gpu.nvidia.com']";
const MEMORY = "device.capacity['gpu.nvidia.com'].memory";
const TOO_DEAR = /more than a million steps/;

const doubling = (seed, twice) => `cel.bind(v, ${seed}, ${`cel.bind(v, ${twice}, `.repeat(40)}v == v${")".repeat(41)}`;
const nested = (depth) => `${`[${range(10)}].all(x, `.repeat(depth)}true${")".repeat(depth)}`;

const cases = [
  ["the driver", "device.driver == 'gpu.nvidia.com' && !device.allowMultipleAllocations", true],
  ["an int", `${OWN}.index > 4`, false],
  ["a bare boolean attribute", `${OWN}.healthy`, true],
  ["a string with a colon", `${OWN}.productName.endsWith(': 80GB')`, true],
  ["quantities are equal by value", `${MEMORY} == quantity('81920Mi')`, true],
  ["quantities are exact", `${MEMORY}.add(quantity('1n')).isGreaterThan(${MEMORY})`, true],
  ["a prerelease comes first", `${OWN}.capability.isGreaterThan(semver('9.0.0-rc.1'))`, true],
  ["a version in a list", `${OWN}.capability in [semver('8.0.0'), semver('9.0.0')]`, true],
  ["cel.bind", `cel.bind(own, ${OWN}, own.index == 4 && has(own.healthy))`, true],
  ["an optional name", `${OWN}.?missing.orValue(1) == 1`, true],
  ["an unknown domain is empty", "has(device.attributes['other.io'].index)", false],
  ["an unknown domain is not listed", "'other.io' in device.attributes", false],
  ["the other side covers an error", `${OWN}.missing == 1 || true`, true],
  ["brackets keep their meaning", "(1 + 2) * 3 == 9 && 1 - (2 - 3) == 2 && !(true && false)", true],
  ["patterns are RE2", `${OWN}.productName.matches('(?i)h100')`, true],
  ["a pattern does not backtrack", `'${"a".repeat(60)}!'.matches('^(a+)+$')`, false],
  ["sets", `sets.contains([3, 4], [${OWN}.index])`, true],
  ["a loop with two variables", `${OWN}.exists(name, value, name == 'index' && value == 4)`, true],
  ["a loop over every name", "device.attributes.exists(d, device.attributes[d].exists(n, n == 'pcieRoot'))", true],
  ["a long chain", range(250, (index) => `device.driver == 'd${index}'`).join(" || "), false],
  ["loops that stay small", nested(4), true],

  ["an unknown name", `${OWN}.missing == 1`, /no such key: missing/],
  ["an unknown field", "device.model == 'a'", /no such key: model/],
  ["bad syntax", "device.driver ==", /unexpected token/],
  ["a wrong type", "device.driver > 1", /no such overload/],
  ["a missing function", "device.driver.shout()", /shout is not supported/],
  ["a function of the rewritten form", "_has(device, 'driver')", /_has is not supported/],
  ["a string as the result", "device.driver", /not a boolean/],
  ["an int attribute as the result", `${OWN}.index`, /not a boolean/],
  ["a bad quantity", `${MEMORY} == quantity('80 GB')`, /"80 GB" is not a quantity/],
  ["a vast exponent", "quantity('1e999999999') == quantity('1')", /is not a quantity/],
  ["a bad pattern that is never reached", "true || device.driver.matches('(?=a)')", /regexp/],
  ["a long expression", `'${"a".repeat(10_240)}' == ''`, /longer than 10240 bytes/],
  ["deep brackets", `${"(".repeat(5000)}true${")".repeat(5000)}`, /maxDepth/],
  ["nested loops", nested(7), TOO_DEAR],
  ["a string that doubles", doubling("'ab'", "v + v"), TOO_DEAR],
  ["a list that doubles", doubling("[1]", "v + v"), TOO_DEAR],
  ["a tree that doubles", doubling("[1]", "[v, v]"), TOO_DEAR],
  ["a string that grows by replacing", doubling("'aa'", "v.replace('a', v)"), TOO_DEAR],
  ["a long range", "lists.range(1000000000).size() > 0", TOO_DEAR],
  ["a range of unknown length", `lists.range(${OWN}.index).size() > 0`, TOO_DEAR],
  ["a pattern that unrolls", `device.driver.matches('${"(abcdefgh){1000}".repeat(100)}')`, TOO_DEAR],
];

for (const [name, expression, want] of cases) {
  test(want instanceof RegExp ? `a fault: ${name}` : name, () => {
    const verdict = compileSelector(expression)(gpu);
    if (want instanceof RegExp) assert.match(verdict.fault, want);
    else assert.deepEqual(verdict, want);
  });
}

test("a fault on one device leaves the selector usable", () => {
  const select = compileSelector(`[1].all(x, cel.bind(own, ${OWN}, own.index > x))`);
  const broken = { ...gpu, attributes: { "gpu.nvidia.com/capability": "version:nine" } };
  assert.deepEqual([gpu, broken, gpu].map(select), [true, { fault: '"nine" is not a semantic version' }, true]);
});

test("a worker loads the library on first use, without a warning", async () => {
  const inWorker = `import("${new URL("../dist/formats/devices/selector.js", import.meta.url)}").then((module) => {
    const loaded = () => Object.keys(require.cache).some((path) => path.includes("cel-js"));
    console.log(JSON.stringify([loaded(), module.compileSelector("true")({}), loaded()]));
  })`;
  const script = `new worker_threads.Worker(${JSON.stringify(inWorker)}, { eval: true })`;
  const printed = await promisify(execFile)(process.execPath, ["-e", script]);
  assert.deepEqual({ ...printed }, { stdout: "[false,true,true]\n", stderr: "" });
});
