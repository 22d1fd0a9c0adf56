// RUNS=10 gives the figures in docs/numa.md.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import fc from "fast-check";
import { groupBy } from "../../dist/model/collections.js";
import { podSpec, POLICIES } from "../reference/arbitraries.js";
import { Oracle } from "../support/oracle.js";
import { between, listOf, samples } from "../support/property.js";
import { Comparison } from "./comparison.js";
import { machine } from "./machines.js";

const PODS_PER_NODE = 12;
const oracle = new Oracle();
const everything = [];
after(() => oracle.stop());

for (const policy of POLICIES) {
  for (const scope of ["container", "pod"]) {
    test(`under ${policy} with ${scope} scope, the kubelet decides as predicted wherever a report can tell`, async () => {
      const cases = fc.tuple(
        machine(policy, scope),
        listOf(podSpec(), PODS_PER_NODE),
        listOf(between(0, 20), PODS_PER_NODE),
      );
      const outcomes = [];
      for (const [hardware, specs, departures] of samples(150, cases)) {
        outcomes.push(...(await new Comparison(oracle, hardware, specs).fromReports(departures)));
        outcomes.push(...(await new Comparison(oracle, hardware, specs).fromOnePlan()));
      }
      everything.push(...outcomes);
      const knowable = outcomes.filter(({ unknown }) => !unknown);
      const wrong = knowable.find(({ difference }) => difference);
      assert.equal(wrong, undefined, JSON.stringify(wrong));
      assert.ok(knowable.length > outcomes.length / 2);
      assert.deepEqual(new Set(knowable.map(({ admitted }) => admitted)), new Set([true, false]));
    });
  }
}

test("where a report cannot tell, under 1 in 200 is wrongly accepted and under 1 in 50 wrongly refused", (t) => {
  for (const [unknown, outcomes] of groupBy(everything, ({ unknown }) => unknown || "nothing")) {
    const counts = [...groupBy(outcomes, ({ difference }) => difference ?? "agree")];
    t.diagnostic(`unknown: ${unknown}; ${counts.map(([name, { length }]) => `${name} ${length}`).join(", ")}`);
  }
  const guessed = everything.filter(({ unknown }) => unknown);
  const accepted = guessed.filter(({ difference }) => difference === "false accept");
  assert.ok(accepted.length < guessed.length / 200, `${accepted.length} of ${guessed.length}`);
  const wrong = guessed.filter(({ difference }) => difference?.startsWith("false"));
  assert.ok(wrong.length < guessed.length / 50, `${wrong.length} of ${guessed.length}`);
});
