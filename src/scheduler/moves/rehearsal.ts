// Carries a plan out on a draft of the view, through the cycle. Only a plan that passes here is ever reported.
import { termForNode } from "../../formats/core/node-rules.js";
import type { Solver } from "../../kernel/pool.js";
import { spareFor } from "../../kernel/spare.js";
import { at, getOrCreate } from "../../model/collections.js";
import { mapGroups, membersOf } from "../../model/gang.js";
import { isPending, type Pod } from "../../model/pod.js";
import { gangWork, loneWork, type Work } from "../../model/queue.js";
import type { Unplaced } from "../../model/results.js";
import type { Confinement, Shape } from "../../model/shape.js";
import type { ClusterView } from "../../state/view.js";
import { Cycle } from "../cycle.js";
import type { Turn } from "../turn.js";
import { Draft } from "./draft.js";
import { type Party, podsIn, type Residents } from "./residents.js";

/** A piece of work that the cycle places freely may take the place of a later one, which is then freed too. */
const MAX_LOOSENINGS = 3;

export interface Script {
  readonly work: Work | undefined;
  /** In the order in which they arrive. */
  readonly parties: readonly Party[];
  /** By pod id. The cycle chooses for the others. */
  readonly nodes: ReadonlyMap<string, string>;
}

export interface Plan {
  readonly leaving: readonly Pod[];
  /** That of the waiting work. */
  readonly turn: Turn | undefined;
  /** Those of the moved pods, by party. */
  readonly arrivals: readonly Turn[];
}

export class Rehearsal {
  private readonly shapes = new Map<Shape, Map<string, Shape>>();
  private readonly open: Confinement | undefined;

  constructor(
    private readonly view: ClusterView,
    private readonly residents: Residents,
    private readonly solver: Solver,
    closed: ReadonlySet<string>,
  ) {
    const name = [{ key: "metadata.name", operator: "NotIn", values: [...closed] }] as const;
    this.open =
      closed.size > 0 ? { terms: [{ labels: [], name }], reason: "node(s) were closed by the plan" } : undefined;
  }

  /** `refused` are the pods that did not get the nodes of the script. */
  async check(script: Script): Promise<{ plan?: Plan; refused: readonly Unplaced[] }> {
    let { turns, outcomes } = await this.perform(script);
    const refused = waitingIn(turns);
    const nodes = new Map(script.nodes);
    for (
      let round = 0, waiting = refused;
      round < MAX_LOOSENINGS && waiting.some(({ pod }) => nodes.has(pod));
      round++
    ) {
      for (const { pod } of waiting) nodes.delete(pod);
      ({ turns, outcomes } = await this.perform({ ...script, nodes }));
      waiting = waitingIn(turns);
    }
    if (waitingIn(turns).length > 0) return { refused };
    for (const { pod, node } of turns.flatMap(({ outcome }) => outcome.placements)) nodes.set(pod, node);
    for (let outcome = 1; outcome < outcomes; outcome++) {
      const doubtful = waitingIn((await this.perform({ ...script, nodes }, outcome)).turns);
      if (doubtful.length > 0) return { refused: doubtful };
    }
    const leaving = podsIn(script.parties);
    return { refused, plan: { leaving, turn: script.work && turns[0], arrivals: turns.slice(script.work ? 1 : 0) } };
  }

  /** `outcomes` is the number of ways in which the pods that leave may have lain in their zones. */
  private perform({ work, parties, nodes }: Script, outcome = 0): Promise<{ turns: Turn[]; outcomes: number }> {
    const { view, residents } = this;
    const arriving = residents.rules.fate === "moved" ? parties.map((party) => this.workOf(party)) : [];
    const originals = work ? [work, ...arriving] : arriving;
    const queue = originals.map((each) => this.confined(each, nodes));
    return Draft.try(view, async (draft) => {
      const outcomes = draft.remove(podsIn(parties), outcome);
      const turns: Turn[] = [];
      await new Cycle(view, queue, { isAdmitted: true, kernel: spareFor(view) }).run(this.solver, (turn) => {
        const own = at(originals, turns.length);
        turns.push({ ...turn, work: own, tried: own });
      });
      return { turns, outcomes };
    });
  }

  confined(work: Work, nodes: Script["nodes"]): Work {
    return changed(work, (pod) => this.confine(pod, nodes.get(pod.id)));
  }

  /** Every member that runs has to run again. */
  workOf({ pods, gang }: Party): Work {
    const { residents } = this;
    const root =
      gang &&
      mapGroups(gang.root, (group) => {
        const members = group.members.flatMap((pod) => (isPending(pod) ? [] : residents.replacementOf(pod)));
        const children = group.children.filter((child) => membersOf(child).length > 0);
        const minPods = membersOf({ ...group, members, children }).length;
        return { ...group, members, children, extra: false, minPods, minChildren: children.length };
      });
    const whole = gang && root && gangWork({ ...gang, root, minResources: undefined, blocked: undefined });
    return whole ?? loneWork(residents.replacementOf(at(pods, 0)));
  }

  private confine(pod: Pod, node: string | undefined): Pod {
    const { shape } = pod;
    const confinement =
      node === undefined
        ? this.open
        : {
            terms: [termForNode(node)],
            reason: "node(s) were not sure to admit it, since the zones of the pods that leave are not known",
          };
    if (!confinement) return pod;
    const confine = (): Shape => {
      const confinements = [confinement, ...(shape.nodeRules.confinements ?? [])];
      return { ...shape, nodeRules: { ...shape.nodeRules, confinements } };
    };
    return {
      ...pod,
      shape: getOrCreate(
        getOrCreate(this.shapes, shape, () => new Map<string, Shape>()),
        node ?? "",
        confine,
      ),
    };
  }
}

/** The work with each of its pending pods changed. */
export function changed(work: Work, change: (pod: Pod) => Pod): Work {
  const { gang, first } = work;
  const root =
    gang &&
    mapGroups(gang.root, (group) => ({
      ...group,
      members: group.members.map((pod) => (isPending(pod) ? change(pod) : pod)),
    }));
  return (gang && root && gangWork({ ...gang, root })) ?? loneWork(change(first));
}

function waitingIn(turns: readonly Turn[]): Unplaced[] {
  return turns.flatMap(({ outcome }) => outcome.unplaced);
}
