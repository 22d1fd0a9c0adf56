// Whose each pod is. The page finds things by short keys: `t2` is a team, and `w17` a workload.
import { compareText, getOrCreate } from "../../model/collections.js";
import { type Gang, membersOf } from "../../model/gang.js";
import { type Pod, workloadOf } from "../../model/pod.js";
import { CPU } from "../../model/quantity.js";
import { usageOf } from "../../model/shape.js";
import { gpusOf } from "../../queries/simulate/world.js";
import type { ClusterView } from "../../state/view.js";

/** More colours than this cannot be told apart by the colour-blind. */
const TEAM_COLOURS = 6;
export const OTHERS = "var(--others)";

export interface Team {
  readonly name: string;
  readonly key: string;
  readonly colour: string;
}

export class Tenants {
  /** The largest first. */
  readonly teams: readonly Team[];
  private readonly byName: ReadonlyMap<string, Team>;
  private readonly teamNames = new Map<string, string>();
  private readonly gangNames = new Map<string, string>();
  private readonly workloadKeys = new Map<string, string>();

  constructor(view: ClusterView, pending: readonly Pod[], gangs: readonly Gang[]) {
    for (const { id, root } of gangs) for (const pod of membersOf(root)) this.gangNames.set(pod.id, id);
    const sizes = new Map<string, { gpus: number; cpu: number }>();
    const { queues } = view;
    for (const pod of [...view.occupants, ...pending]) {
      const name = (queues.trees.length > 0 ? queues.membershipOf(pod)?.branch?.title : undefined) ?? pod.namespace;
      const size = getOrCreate(sizes, name, () => ({ gpus: 0, cpu: 0 }));
      this.teamNames.set(pod.id, name);
      size.gpus += gpusOf(pod);
      size.cpu += usageOf(pod.shape).get(CPU) ?? 0;
    }
    this.teams = [...sizes]
      .sort(([a, one], [b, other]) => other.gpus - one.gpus || other.cpu - one.cpu || compareText(a, b))
      .map(([name], index) => ({ name, key: `t${index}`, colour: index < TEAM_COLOURS ? `var(--t${index})` : OTHERS }));
    this.byName = new Map(this.teams.map((team) => [team.name, team]));
  }

  /** Its queue, or else its namespace. */
  teamOf({ id, namespace }: Pod): Team {
    return this.byName.get(this.teamNames.get(id) ?? namespace) ?? { name: namespace, key: "t", colour: OTHERS };
  }

  workloadOf(pod: Pod): string {
    return this.gangNames.get(pod.id) ?? workloadOf(pod) ?? pod.id;
  }

  keyOf(workload: string): string {
    return getOrCreate(this.workloadKeys, workload, () => `w${this.workloadKeys.size}`);
  }

  /** By key, the names of the teams and of the workloads that have been drawn. */
  get names(): Record<string, string> {
    return Object.fromEntries([
      ...this.teams.map(({ key, name }) => [key, name] as const),
      ...[...this.workloadKeys].map(([name, key]) => [key, name] as const),
    ]);
  }
}
