import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { formatQuantity, parseQuantity, SATURATED } from "../dist/model/quantity.js";
import { holdsFor } from "./support/property.js";

const spellings = [
  ["cpu", "2", 2000],
  ["cpu", "500m", 500],
  ["cpu", "0.1", 100],
  ["cpu", ".5", 500],
  ["cpu", "5.", 5000],
  ["cpu", "+5e-1", 500],
  ["cpu", "100u", 1],
  ["cpu", "1500000000n", 1500],
  ["cpu", "1k", 1_000_000],
  ["memory", "1.5Gi", 1_610_612_736],
  ["memory", "1G", 1e9],
  ["memory", "25e7", 25e7],
  ["memory", "1E3", 1000],
  ["memory", "1E", SATURATED],
  ["memory", "536870912000m", 536_870_912],
  ["memory", "0.1Ki", 103],
  ["memory", "9007199254740991", Number.MAX_SAFE_INTEGER],
  ["memory", "50Ei", SATURATED],
  ["memory", "1e999999999", SATURATED],
  ["memory", "1e-999999999", 1],
  ["memory", "-0", 0],
  ["memory", "-1Ki", -1024],
  ...["", ".", "Gi", "1GB", "1gi", "1K", "1 Gi", "1,5", "0x10", "1e", "1e1.5", "1e3Gi", "NaN"].map((text) => [
    "memory",
    text,
    undefined,
  ]),
];
for (const [resource, text, amount] of spellings) {
  test(`${resource} "${text}" is ${amount ?? "no quantity"}`, () =>
    assert.equal(parseQuantity(text, resource), amount));
}

test("an amount reads back from its own spelling", () =>
  holdsFor(
    300,
    fc.tuple(fc.nat(2 ** 20), fc.nat(3), fc.constantFrom("cpu", "memory", "example.com/nic")),
    async ([count, power, resource]) => {
      const amount = count * 1024 ** power;
      assert.equal(parseQuantity(formatQuantity(amount, resource), resource), amount);
    },
  ));
