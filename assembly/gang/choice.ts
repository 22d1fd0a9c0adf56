import { NO_FIT, NONE } from "../../src/kernel/codes";
import { domainPrice } from "../fragmentation/domains";
import { gpusOf, mix } from "../fragmentation/mix";
import { scoreOf } from "../score";
import { gang } from "./gang";
import { plan } from "./plan";

const PRICE_STEPS: f64 = 16;
const SLOT_RANGE: f64 = 4294967296;

/** A domain that could take the whole gang, with the figures that it is ranked by, in order. Lower is better. */
export class Choice {
  domainCost: f64 = Infinity;
  penalty: f64 = 0;
  /** The slots in the enclosing domain of the required level. */
  slotsAround: f64 = 0;
  /** The slots in `domain` or, if that is at an inner level, in the enclosing domain of the preferred level. */
  slots: f64 = 0;
  innerCost: f64 = 0;
  score: f64 = 0;
  domain: i32 = NONE;
  /** The gang's kinds of pod fit the domain one by one, but probably not together. Such a domain is tried last. */
  unlikely: bool = false;
  /** The figures are those of a real placement in `domain`, not lower bounds. */
  attained: bool = false;

  beats(other: Choice): bool {
    if (this.domainCost != other.domainCost) return this.domainCost < other.domainCost;
    if (this.penalty != other.penalty) return this.penalty < other.penalty;
    if (this.slotsAround != other.slotsAround) return this.slotsAround < other.slotsAround;
    if (this.slots != other.slots) return this.slots < other.slots;
    if (this.innerCost != other.innerCost) return this.innerCost < other.innerCost;
    if (this.score != other.score) return this.score < other.score;
    return this.domain < other.domain;
  }

  copy(other: Choice): void {
    this.domainCost = other.domainCost;
    this.penalty = other.penalty;
    this.slotsAround = other.slotsAround;
    this.slots = other.slots;
    this.innerCost = other.innerCost;
    this.score = other.score;
    this.domain = other.domain;
    this.attained = other.attained;
  }

  /** Fills in figures that no placement in any domain of `level` within `domain` can better. */
  setToBound(domain: i32, level: i32): void {
    const tree = gang.tree;
    const problem = plan.problem;
    const root = problem.root;
    const reached = tree.levelOf(domain) == level;
    let hosts = 1;
    this.domain = domain;
    this.attained = false;
    this.penalty = this.score = 0;
    for (let i = 0; i < root.needs.length; i++) {
      const count = root.needs[i].count;
      const tally = root.needs[i].kind.tally;
      const rank = tally.bestRanks[domain];
      if (rank == NO_FIT) continue;
      hosts = max(hosts, (count + tally.mostOnNode[domain] - 1) / tally.mostOnNode[domain]);
      this.penalty += <f64>count * problem.penaltyAt(rank);
      if (reached) this.score += <f64>count * <f64>scoreOf(rank);
    }

    const children = reached && level + 1 < tree.hostLevel ? fewestChildren(domain) : 1;
    this.domainCost = this.innerCost = 0;
    for (let at = 1; at <= tree.hostLevel; at++) {
      const fewest = at <= level ? 1 : at < tree.hostLevel ? children : max(children, hosts);
      const cost = problem.weights[at] * <f64>max(fewest, plan.used[at]);
      if (at > root.depth) this.innerCost += cost;
      else this.domainCost += cost;
    }

    const named = root.tightLevel;
    this.slotsAround = named > 0 && tree.levelOf(domain) >= named ? tightnessOf(tree.ancestorAt(domain, named)) : 0;
    const enclosing = min(level, root.depth);
    this.slots = tree.levelOf(domain) >= enclosing ? tightnessOf(tree.ancestorAt(domain, enclosing)) : 0;
  }
}

/** A domain's tightness is its usable slots. Where future gangs are expected, what they would lose comes first. */
export function tightnessOf(domain: i32): f64 {
  const root = plan.problem.root;
  if (mix.gangs.length == 0) return root.slotsIn(domain);
  let gpus: f64 = 0;
  for (let i = 0; i < root.needs.length; i++) gpus += <f64>root.needs[i].count * gpusOf(root.needs[i].kind.shape);
  return nearest(domainPrice(gang.tree, domain, gpus) * PRICE_STEPS) * SLOT_RANGE + root.slotsIn(domain);
}

function fewestChildren(domain: i32): i32 {
  const tree = gang.tree;
  const needs = plan.problem.root.needs;
  let fewest = 1;
  for (let i = 0; i < needs.length; i++) {
    const slots = needs[i].kind.tally.slots;
    let most = 1;
    for (let child = tree.firstChildren[domain]; child < tree.endChild(domain); child++) most = max(most, slots[child]);
    fewest = max(fewest, (needs[i].count + most - 1) / most);
  }
  return fewest;
}
