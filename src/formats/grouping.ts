// Decides which gang each pod is in: one that it names, one that its workload implies, or none.
import { getOrCreate, groupBy } from "../model/collections.js";
import { collapse, type Gang, group, groupsOf, isConstrained, mapGroups } from "../model/gang.js";
import { isPending, type Pod } from "../model/pod.js";
import { without } from "../model/surplus.js";
import type { Member } from "./core/pod.js";
import { type Context, Blocked, unsupported } from "./gangs/format.js";
import { graft } from "./gangs/graft.js";
import { inRankOrder } from "./gangs/rank.js";
import { GANG_FORMATS, WORKLOAD_KINDS } from "./kinds.js";
import { annotatedGangKeyOf, gangsOfAnnotatedPods } from "./workloads/annotated-pods.js";
import { Expansion, type ImpliedGang } from "./workloads/expansion.js";
import { gangsOfOwners } from "./workloads/owners.js";

interface NamedGang {
  readonly id: string;
  readonly members: Member[];
  readonly implied: ImpliedGang[];
  readonly build: (id: string, members: readonly Member[]) => Gang;
}

export interface Grouping {
  readonly gangs: Gang[];
  /** The pods in no gang, whether bound or pending. */
  readonly ungrouped: Member[];
  /** The pods that workloads would make. */
  readonly made: readonly Member[];
  /** For the pods of roles that take turns: those of one stage have ended before those of the next are made. */
  readonly stages: ReadonlyMap<Pod, number>;
}

export interface Outlook {
  /**
   * Which pods that live controllers have yet to make are members: `late` ones, for which a gang cannot wait, `all`
   * or `none`. By default it is the late ones if any pod is pending.
   */
  readonly toCome?: "none" | "late" | "all";
  /** Pods that have ended, whose owners are looked up too. */
  readonly witnesses?: readonly Member[];
}

/** `pods` are those that are neither finished nor being deleted. */
export function groupPods(
  pods: readonly Member[],
  context: Context,
  workloadKinds = WORKLOAD_KINDS,
  outlook: Outlook = {},
): Grouping {
  const { toCome: wanted = pods.some(isPending) ? "late" : "none", witnesses = [] } = outlook;
  const expansion = new Expansion(context, pods, wanted !== "none");
  const expanded = workloadKinds.flatMap((kind) => expansion.run(kind));
  const made = [...expansion.made];
  const fromWorkloads = [
    ...expanded,
    ...gangsOfOwners(witnesses.length > 0 ? [...pods, ...witnesses] : pods, expansion),
  ];
  const toCome = new Set(expansion.made.slice(made.length).filter((pod) => wanted !== "all" && !pod.isLate));
  const everyPod = expansion.made.length > 0 ? [...pods, ...expansion.made] : pods;
  const overriding = new Set(fromWorkloads.flatMap((gang) => (gang.overridesPodGroups ? gang.members : [])));
  const namedGangOf = namedGangs(everyPod, overriding, context);

  const inWorkloadGang = new Set(fromWorkloads.flatMap((gang) => gang.members));
  const others = inWorkloadGang.size > 0 ? everyPod.filter((pod) => !inWorkloadGang.has(pod)) : everyPod;
  const gangs: Gang[] = [];
  const grouped = new Set<Member>();
  for (const implied of [
    ...fromWorkloads,
    ...gangsOfAnnotatedPods(others, (pod) => namedGangOf.get(pod)?.id, context.store),
  ]) {
    const byNamed = groupBy(implied.members, (pod) => namedGangOf.get(pod));
    for (const named of byNamed.keys()) named?.implied.push(implied);
    const unnamed = byNamed.get(undefined);
    if (!unnamed) continue;
    const gang = attempt(implied.id, unnamed, () => {
      const whole = implied.build();
      if (byNamed.size === 1) return whole;
      if (hasConstraints(whole))
        unsupported(`only some of the pods of ${implied.id} are in a PodGroup, so its topology cannot be kept`);
      return { id: implied.id, root: group(implied.id, { members: unnamed }) };
    });
    gangs.push(inQueueOrderOf([implied], gang));
    for (const pod of unnamed) grouped.add(pod);
  }

  for (const { id, members, implied, build } of new Set(namedGangOf.values())) {
    const withImplied = (): Gang => {
      const gang = build(id, inRankOrder(members));
      const scions = implied.map((other) => other.build()).filter(hasConstraints);
      return scions.length === 0
        ? gang
        : {
            ...gang,
            root: graft(
              gang.root,
              scions.map(({ root }) => root),
            ),
          };
    };
    gangs.push(inQueueOrderOf(implied, attempt(id, members, withImplied)));
  }
  return {
    // Pods that a live controller has yet to make set a gang's minimum, but are not its members.
    gangs: toCome.size > 0 ? gangs.map((gang) => ({ ...gang, root: without(gang.root, toCome) })) : gangs,
    ungrouped: everyPod.filter((pod) => !namedGangOf.has(pod) && !grouped.has(pod) && !toCome.has(pod)),
    made,
    stages: expansion.stages,
  };
}

/** A name that all pods of one gang share, found without looking up any other object. Others may share it too. */
export function gangKeyOf(pod: Member): string | undefined {
  for (const format of GANG_FORMATS) {
    const gangKey = format.gangKeyOf(pod);
    if (gangKey !== undefined) return gangKey;
  }
  return annotatedGangKeyOf(pod);
}

/** The first format that knows a pod has it. */
function namedGangs(pods: readonly Member[], skipped: ReadonlySet<Member>, context: Context): Map<Member, NamedGang> {
  const formats = GANG_FORMATS.map((format) => ({ ...format.open(context), gangs: new Map<string, NamedGang>() }));
  const gangOfPod = new Map<Member, NamedGang>();
  for (const pod of pods) {
    if (skipped.has(pod)) continue;
    for (const { gangOf, build, gangs } of formats) {
      const id = gangOf(pod);
      if (id === undefined) continue;
      const gang = getOrCreate(gangs, id, () => ({ id, members: [], implied: [], build }));
      gang.members.push(pod);
      gangOfPod.set(pod, gang);
      break;
    }
  }
  return gangOfPod;
}

function inQueueOrderOf(implied: readonly ImpliedGang[], gang: Gang): Gang {
  const queuePriority = implied.find((one) => one.queuePriority !== undefined)?.queuePriority;
  return queuePriority === undefined ? gang : { ...gang, queuePriority };
}

function hasConstraints(gang: Gang): boolean {
  return groupsOf(gang.root).some(isConstrained);
}

function attempt(id: string, members: readonly Member[], build: () => Gang): Gang {
  try {
    const gang = build();
    return gang.root.children.length === 0 ? gang : { ...gang, root: mapGroups(gang.root, collapse) };
  } catch (error) {
    if (!(error instanceof Blocked)) throw error;
    return { id, root: group(id, { members }), blocked: { code: error.code, message: error.message } };
  }
}
