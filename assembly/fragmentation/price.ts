// What a placement costs, in GPUs that the expected mix could have used and no longer can.
import { SCORE_BITS, Strategy } from "../../src/kernel/codes";
import { cluster } from "../cluster";
import { Node } from "../node";
import { settings } from "../settings";
import { Shape } from "../shape";
import { freeGpus } from "../shares";
import { gpusOf, mix } from "./mix";
import { usableOn } from "./usable";

const MAX_SCORE: f64 = <f64>(((<i32>1) << SCORE_BITS) - 1);
/** Among nodes of one price, the fullest wins. */
const TIE_BREAK: f64 = 1e-3;

/** For a node that has just admitted the pod, and could use this much before. */
export function packingScore(shape: Shape, node: Node, usableBefore: f64): i32 {
  const cpuLeft = max(0, node.state[cluster.cpuResource]) / mix.mostCpu;
  const gpusLeft = max(0, freeGpus(node)) / mix.mostGpus;
  if (settings.strategy == Strategy.BestFit) return <i32>(MAX_SCORE * min(1, (cpuLeft + gpusLeft) / 2));
  const loss = max(0, usableBefore - usableOn(node));
  // As published: a sigmoid of the change in fragmentation, rounded down to one of a hundred scores.
  if (settings.strategy == Strategy.Fgd)
    return <i32>(MAX_SCORE * (1 - floor(100 / (1 + Math.exp(loss - gpusOf(shape)))) / 100));
  const price = loss + TIE_BREAK * (gpusLeft + cpuLeft / 16);
  return <i32>((MAX_SCORE * price) / (1 + price));
}

export function priceOfScore(score: i32): f64 {
  return <f64>score / (MAX_SCORE - <f64>score);
}
