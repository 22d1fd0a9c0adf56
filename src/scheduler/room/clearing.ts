// Picks victims in one domain, by what they lose for each pod that they make room for.
import Heap from "tinyqueue";
import { at } from "../../model/collections.js";
import type { Shape } from "../../model/shape.js";
import { comparePrice, type Resident, type Occupancy } from "./occupancy.js";
import type { Trials } from "./trials.js";
import type { Terms, Victims } from "./victims.js";

/** The kind of pod that makes up most of some work. It guides the search; a trial of all of the work decides. */
export interface Need {
  readonly shape: Shape;
  readonly pods: number;
  readonly mayUse: (node: number) => boolean;
}

/** The cheapest victims on one node that make room for more. */
interface Step {
  readonly node: number;
  readonly picks: readonly Resident[];
  readonly priority: number;
  /** For each pod that it makes room for. */
  price: number;
  /** It is out of date once its node has changed. */
  readonly version: number;
  /** Until then, it is by the node's totals alone, and leaves out the rest of the picks' gangs. */
  isChecked: boolean;
}

export class Clearing {
  /** How many pods the domain has room for. */
  slots = 0;
  private readonly steps = new Heap<Step>([], (a, b) => comparePrice(a, b) || a.node - b.node);
  /** By node of the domain. */
  private readonly states = new Map<number, { slots: number; version: number }>();
  private readonly forbidden = new Set<Resident>();
  private readonly wants: readonly number[];

  /** Without `trials`, zones are ignored, which is quick and finds no less room. */
  constructor(
    nodes: readonly number[],
    private readonly need: Need,
    private readonly victims: Victims,
    private readonly context: { readonly occupancy: Occupancy; readonly terms: Terms; readonly trials?: Trials },
  ) {
    this.wants = context.occupancy.amountsOf(need.shape);
    for (const node of nodes) {
      if (!need.mayUse(node)) continue;
      this.states.set(node, { slots: 0, version: 0 });
      this.update(node);
    }
  }

  /** Adds victims until there is room for this many, and says whether there is. */
  reach(slots: number): boolean {
    for (let step; this.slots < slots && (step = this.steps.pop());) {
      if (step.version !== this.states.get(step.node)?.version) continue;
      if (!step.isChecked && this.needsChecking(step.node)) this.propose(step.node, true);
      else this.take(step, slots - this.slots);
    }
    return this.slots >= slots;
  }

  private take(step: Step, wanted: number): void {
    const [picked, touched] = [[] as Resident[], new Set<number>()];
    let work = 0;
    const refused = step.picks.find((pick) => {
      const going = this.victims.add(pick);
      if (going?.length) picked.push(pick);
      for (const victim of going ?? []) {
        work += victim.work;
        touched.add(victim.node);
      }
      return !going;
    });
    const price = refused || !step.picks.some(({ gang }) => gang) ? 0 : work / Math.min(wanted, this.gainOn(touched));
    const rival = this.steps.peek();
    // A gang that falls may make the step dearer than the next.
    const isDearer = price > step.price && rival !== undefined && comparePrice({ ...step, price }, rival) > 0;
    if (!refused && !isDearer) return touched.forEach((node) => this.update(node));
    for (const pick of picked.reverse()) this.victims.remove(pick);
    if (!refused) return this.steps.push({ ...step, price });
    this.forbidden.add(refused);
    this.propose(step.node, false);
  }

  private gainOn(nodes: Iterable<number>): number {
    let gain = 0;
    for (const node of nodes) {
      const state = this.states.get(node);
      if (state) gain += this.slotsOn(node, this.victims.on(node), true) - state.slots;
    }
    return Math.max(gain, 1);
  }

  private update(node: number): void {
    const state = this.states.get(node);
    if (!state) return;
    const slots = this.slotsOn(node, this.victims.on(node), true);
    this.slots += slots - state.slots;
    state.slots = slots;
    state.version++;
    this.propose(node, false);
  }

  private propose(node: number, isChecked: boolean): void {
    const { occupancy, terms } = this.context;
    const { slots = 0, version = 0 } = this.states.get(node) ?? {};
    const gone = this.victims.on(node);
    const gainOf = (picks: readonly Resident[]): number =>
      this.slotsOn(node, gone.length > 0 ? [...gone, ...picks] : picks, isChecked) - slots;
    const isOpen = (resident: Resident): boolean =>
      !gone.includes(resident) && !this.forbidden.has(resident) && terms.mayTake(resident);
    const stepOf = (picks: readonly Resident[]): Step => {
      const [work, gain] = [picks.reduce((sum, pick) => sum + pick.work, 0), Math.min(gainOf(picks), this.need.pods)];
      return { node, picks, priority: at(picks, picks.length - 1).priority, price: work / gain, version, isChecked };
    };
    // Its zones or GPUs may have less room than its totals, and then any victim may be the one that is needed.
    if (!isChecked && this.needsChecking(node) && gainOf([]) > 0) return this.propose(node, true);

    // As kube-scheduler does: take the cheapest until there is room, then give back the dearest that can be spared.
    const candidates = occupancy.on(node);
    let picks: Resident[] = [];
    let next = 0;
    for (let hasRoom = false; !hasRoom; next++) {
      const candidate = candidates[next];
      if (!candidate) return;
      hasRoom = isOpen(candidate) && picks.push(candidate) > 0 && gainOf(picks) > 0;
    }
    for (let index = picks.length - 2; index >= 0; index--) {
      const fewer = picks.toSpliced(index, 1);
      if (gainOf(fewer) > 0) picks = fewer;
    }

    // One large pod may lose less than several small ones, or make room for more.
    let best = stepOf(picks);
    const priceOf = (step: Step): number => (step.price * sum(step.picks, "price")) / (sum(step.picks, "work") || 1);
    for (let candidate; (candidate = candidates[next])?.priority === best.priority && candidate; next++) {
      if (candidate.amounts === candidates[next - 1]?.amounts || !isOpen(candidate) || gainOf([candidate]) <= 0)
        continue;
      const alone = stepOf([candidate]);
      if (priceOf(alone) < priceOf(best)) best = alone;
    }
    this.steps.push(best);
  }

  private needsChecking(node: number): boolean {
    return this.context.trials !== undefined && this.context.occupancy.mayHaveLess(node, this.need.shape);
  }

  private slotsOn(node: number, gone: readonly Resident[], byZones: boolean): number {
    const slots = slotsInTotals(this.context.occupancy.freeOn(node), gone, this.wants);
    return slots > 0 && byZones && this.needsChecking(node)
      ? (this.context.trials?.slotsOn(node, gone, this.need.shape) ?? 0)
      : slots;
  }
}

/** An upper bound, since a kubelet may admit fewer. */
export function slotsInTotals(free: readonly number[], gone: readonly Resident[], wants: readonly number[]): number {
  let slots = Infinity;
  for (let resource = 0; resource < wants.length; resource++) {
    const wanted = wants[resource] ?? 0;
    if (wanted === 0) continue;
    let amount = free[resource] ?? 0;
    for (const { amounts } of gone) amount += amounts[resource] ?? 0;
    slots = Math.min(slots, Math.floor(amount / wanted));
  }
  return Math.max(0, slots);
}

function sum(residents: readonly Resident[], key: "price" | "work"): number {
  return residents.reduce((total, resident) => total + resident[key], 0);
}
