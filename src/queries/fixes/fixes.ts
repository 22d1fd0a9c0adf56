// What would let refused work start. Each kind of fix is tried by itself, on the cluster as that fix would leave it.
import type { Fix } from "../../model/fixes.js";
import { addNodesFix, uncordonFix } from "./nodes.js";
import { moveFix, waitFix } from "./pods.js";
import { raiseQuotaFix } from "./quota.js";
import type { Subject } from "./subject.js";
import { shrinkFix, tolerateFix, widenFix } from "./work.js";

/** The least disruptive first. */
const KINDS = [waitFix, moveFix, uncordonFix, tolerateFix, widenFix, shrinkFix, raiseQuotaFix, addNodesFix];

/** On 5,000 nodes these take seconds, and the others a part of one. */
const SLOW_KINDS: readonly unknown[] = [waitFix, moveFix];

export async function fixesFor(subject: Subject, isBrief = false): Promise<Fix[]> {
  const fixes: Fix[] = [];
  for (const find of KINDS) {
    if (isBrief && SLOW_KINDS.includes(find)) continue;
    const fix = await find(subject);
    if (fix) fixes.push(fix);
  }
  return fixes;
}
