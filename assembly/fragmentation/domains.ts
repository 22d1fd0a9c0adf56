// The price beyond the node: the expected gangs that a rack or a block would no longer hold.
import { NO_FIT } from "../../src/kernel/codes";
import { cache, Entry } from "../cache";
import { cluster } from "../cluster";
import { admit, countSlots, MAX_SLOTS } from "../fit";
import { Hierarchy } from "../hierarchy";
import { Node } from "../node";
import { meritOf, scoreOf } from "../score";
import { Shape } from "../shape";
import { Tally } from "../tally";
import { GangClass, mix } from "./mix";
import { priceOfScore } from "./price";

const tallies = new Array<Tally>();
let before = new StaticArray<f64>(0);

function tallyOf(shape: Shape, tree: Hierarchy): Tally {
  const tally = cache.entryFor(shape).tally(tree, null, MAX_SLOTS);
  tally.refresh();
  return tally;
}

function lossOf(gang: GangClass, slots: i32, lost: i32): f64 {
  const gangsLost = slots / gang.pods - max(0, slots - lost) / gang.pods;
  return gang.weight * gang.gpus * <f64>(gangsLost * gang.pods);
}

/** For a gang that takes this many GPUs, somewhere in the domain. */
export function domainPrice(tree: Hierarchy, domain: i32, gpus: f64): f64 {
  let price: f64 = 0;
  for (let i = 0; i < mix.gangs.length; i++) {
    const gang = mix.gangs[i];
    if (gang.tree != tree || gang.level != tree.levelOf(domain) || !tree.labelled[domain]) continue;
    price += lossOf(gang, tallyOf(gang.shape, tree).slots[domain], <i32>min(1e9, ceil(gpus / gang.gpus)));
  }
  return price;
}

/** Of each domain's best node for a lone pod, the one that is cheapest once the gangs' loss is added. */
export function cheapestWithGangs(entry: Entry, best: i32): i32 {
  const shape = entry.shape!;
  const tree = mix.gangs[0].tree;
  let level = 0;
  tallies.length = 0;
  for (let i = 0; i < mix.gangs.length; i++) {
    tallies.push(tallyOf(mix.gangs[i].shape, tree));
    level = max(level, mix.gangs[i].level);
  }
  const bestRank = entry.ranking().ranks[best];
  const ownLoss = lossOn(shape, cluster.nodes[best]);
  if (ownLoss == 0) return best;

  let bestPrice = priceOfScore(scoreOf(bestRank)) + ownLoss;
  const ranks = tallyOf(shape, tree).bestRanks;
  for (let domain = tree.levelStarts[level]; domain < tree.levelStarts[level + 1]; domain++) {
    const rank = ranks[domain];
    const onNode = priceOfScore(scoreOf(rank));
    if (rank == NO_FIT || meritOf(rank) != meritOf(bestRank) || onNode >= bestPrice) continue;
    let host = tree.firstHosts[domain];
    while (ranks[host] != rank) host++;
    const price = onNode + lossOn(shape, tree.nodeOf(host));
    if (price >= bestPrice) continue;
    best = tree.nodeIdOf(host);
    bestPrice = price;
  }
  return best;
}

function lossOn(shape: Shape, node: Node): f64 {
  if (node.state.length > before.length) before = new StaticArray<f64>(node.state.length);
  node.saveTo(changetype<usize>(before));
  let loss: f64 = 0;
  let isAdmitted = false;
  for (let i = 0; i < tallies.length; i++) {
    const gang = mix.gangs[i];
    const host = gang.tree.hosts[node.id];
    const domain = gang.tree.ancestorAt(host, gang.level);
    const slots = tallies[i].slots;
    if (slots[host] == 0 || slots[domain] < gang.pods || !gang.tree.labelled[domain]) continue;
    if (!isAdmitted) admit(shape, node);
    isAdmitted = true;
    loss += lossOf(gang, slots[domain], slots[host] - countSlots(gang.shape, node, slots[host]).admitted);
  }
  node.restoreFrom(changetype<usize>(before));
  return loss;
}
