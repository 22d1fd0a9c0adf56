// Volcano's PodGroup, with its task minimums, subgroup policies and HyperNode tiers.
import { groupBy } from "../../model/collections.js";
import { constrain, type Constraint, type Group, group } from "../../model/gang.js";
import type { Amounts } from "../../model/quantity.js";
import { labelOf, type Labels, matches, type Selector } from "../../model/selector.js";
import type { Warnings } from "../../model/warnings.js";
import type { Member, Template } from "../core/pod.js";
import { readLabelSelector } from "../core/selectors.js";
import { succeededPods } from "../core/departed.js";
import type { Field } from "../field.js";
import type { Kind, Store } from "../kind.js";
import type { Meta } from "../meta.js";
import { hyperNodeKind, tierKey, tiersOf } from "../topology/hyper-nodes.js";
import { stillNeeded } from "./coscheduling.js";
import { annotatedConstraint, countSetting, type GangFormat, idIn, notFound, setting, unsupported } from "./format.js";

/** The highest tier allowed, by number or by name. A soft constraint has none: fewest domains is the rule anyway. */
type Tier = number | string | undefined;

interface SubGroupPolicy {
  readonly name: string;
  readonly selector: Selector;
  readonly labelKeys: readonly string[];
  readonly size: number;
  readonly minSubGroups: number;
  readonly tier: Tier;
}

interface PodGroup {
  readonly minMember: number;
  readonly minTaskMember: ReadonlyMap<string, number>;
  readonly minResources: Amounts;
  readonly priorityClassName: string | undefined;
  readonly tier: Tier;
  readonly policies: readonly SubGroupPolicy[];
  readonly queue: string;
  readonly annotations: Labels;
}

const podGroupKind: Kind<PodGroup> = {
  group: "scheduling.volcano.sh",
  name: "PodGroup",
  namespaced: true,
  read(object, { annotations }) {
    const spec = object.get("spec");
    const tasks = spec.get("minTaskMember");
    return {
      minMember: spec.get("minMember").optionalInteger() ?? 0,
      minTaskMember: new Map(Object.keys(tasks.mapping()).map((task) => [task, tasks.get(task).integer()])),
      minResources: spec.get("minResources").amounts(),
      priorityClassName: spec.get("priorityClassName").optionalName(),
      tier: readTier(spec.get("networkTopology")),
      queue: spec.get("queue").optionalName() ?? "default",
      policies: spec
        .get("subGroupPolicy")
        .items()
        .map((policy) => ({
          name: policy.get("name").name(),
          selector: readLabelSelector(policy.get("labelSelector")) ?? [],
          labelKeys: policy.get("matchLabelKeys").texts(),
          size: policy.get("subGroupSize").optionalInteger(1) ?? 1,
          minSubGroups: policy.get("minSubGroups").optionalInteger() ?? 0,
          tier: readTier(policy.get("networkTopology")),
        })),
      annotations,
    };
  },
};

function readTier(topology: Field): Tier {
  if (topology.get("mode").optionalChoice(["hard", "soft"]) === "soft") return undefined;
  return topology.get("highestTierAllowed").optionalInteger() ?? topology.get("highestTierName").optionalName();
}

function annotatedTier(annotations: Labels): Tier {
  if (setting(annotations, "volcano.sh/network-topology-mode") === "soft") return undefined;
  return countSetting(annotations, "volcano.sh/network-topology-highest-tier", 0);
}

/** Volcano's controller copies these from a workload or its pods to the PodGroup that it makes for them. */
export function volcanoConstraint(annotations: Labels, store: Store): Constraint {
  return constraintOf(annotatedTier(annotations), store);
}

const VOLCANO_GROUP_ANNOTATION = "scheduling.k8s.io/group-name";

const GROUP_MIN_MEMBER = "scheduling.volcano.sh/group-min-member";

/** The `minMember` of the PodGroup that Volcano makes for a workload whose pods name none, if the workload states one. */
export function volcanoMinimum({ id, annotations }: Meta, template: Template, warnings: Warnings): number | undefined {
  const text = setting(annotations, GROUP_MIN_MEMBER);
  if (text === undefined || labelOf(template.annotations, VOLCANO_GROUP_ANNOTATION) !== undefined) return undefined;
  const isCount = /^\+?\d{1,9}$/.test(text);
  if (isCount && template.schedulerName === "volcano") return Number(text);
  const cause = isCount ? "the pods are not for the scheduler volcano" : "it is not a count";
  warnings.add(`${GROUP_MIN_MEMBER} is ignored, since ${cause}, in`, id);
  return undefined;
}

/** Whether the pod is in a PodGroup that Volcano has made for its owner. */
export function hasVolcanoMadeGroup({ annotations }: Member): boolean {
  return labelOf(annotations, VOLCANO_GROUP_ANNOTATION)?.startsWith("podgroup-") ?? false;
}

function gangOf(pod: Member): string | undefined {
  return idIn(
    pod,
    labelOf(pod.annotations, VOLCANO_GROUP_ANNOTATION) ?? labelOf(pod.annotations, "scheduling.volcano.sh/group-name"),
  );
}

export function volcanoQueueOf(pod: Member, store: Store): string | undefined {
  return store.all(podGroupKind).get(gangOf(pod) ?? "")?.queue;
}

export const volcano: GangFormat = {
  kinds: [podGroupKind],
  gangKeyOf: gangOf,
  open: ({ store, classes }) => ({
    gangOf,
    build(id, members) {
      const [namespace = "", name = ""] = id.split("/");
      const stated = store.all(podGroupKind).get(id) ?? notFound("PodGroup", id);
      const podGroup = lessSucceeded(stated, succeededPods(store, namespace, VOLCANO_GROUP_ANNOTATION, name));
      const { minMember, minResources, annotations } = podGroup;
      const tiered = constraintOf(podGroup.tier ?? annotatedTier(annotations), store);
      const root = group(id, { ...tiered, ...splitByTask(podGroup, members, store), minPods: minMember });
      return {
        id,
        root: constrain(root, annotatedConstraint(annotations)),
        priority: classes.priorityNamed(podGroup.priorityClassName, id),
        // Volcano's controller also writes quota names such as `requests.cpu` and `count/pods` here.
        minResources: stillNeeded(
          new Map([...minResources].filter(([name]) => !QUOTA_NAME.test(name))),
          minMember,
          members,
        ),
      };
    },
  }),
};

const QUOTA_NAME = /^(requests\.|limits\.|count\/)/;

function constraintOf(tier: Tier, store: Store): Constraint {
  if (tier === undefined) return {};
  const tiers = tiersOf(store);
  const named =
    typeof tier === "number"
      ? tier
      : [...store.all(hyperNodeKind).values()].find(({ tierName }) => tierName === tier)?.tier;
  const allowed = tiers.find((candidate) => named !== undefined && candidate <= named);
  if (named === undefined || allowed === undefined) return unsupported(`no HyperNode is at or below tier ${tier}`);
  // Volcano puts a root above the highest tier.
  return named > Math.max(...tiers) ? {} : { required: tierKey(allowed) };
}

/** To Volcano, a pod that has succeeded still counts as a member. */
function lessSucceeded(podGroup: PodGroup, succeeded: readonly Template[]): PodGroup {
  const less = (minimum: number, done: readonly Template[]): number => Math.max(0, minimum - done.length);
  const tasks = [...podGroup.minTaskMember].map(
    ([task, minimum]) =>
      [
        task,
        less(
          minimum,
          succeeded.filter((pod) => taskOf(pod) === task),
        ),
      ] as const,
  );
  return { ...podGroup, minMember: less(podGroup.minMember, succeeded), minTaskMember: new Map(tasks) };
}

function taskOf(pod: Pick<Template, "labels" | "annotations">): string {
  return labelOf(pod.annotations, "volcano.sh/task-spec") ?? labelOf(pod.labels, "volcano.sh/task-spec") ?? "";
}

function splitByTask(
  { minMember, minTaskMember, policies }: PodGroup,
  members: readonly Member[],
  store: Store,
): Partial<Group> {
  const policyOf = (pod: Member): SubGroupPolicy | undefined =>
    policies.find(
      ({ selector, labelKeys }) => matches(selector, pod.labels) && labelKeys.every((key) => labelOf(pod.labels, key)),
    );
  const split = (pods: readonly Member[], own: readonly SubGroupPolicy[]): Partial<Group> => {
    const byPolicy = groupBy(pods, policyOf);
    return {
      members: byPolicy.get(undefined) ?? [],
      children: own.map((policy) => subGroups(policy, byPolicy.get(policy) ?? [], store)),
    };
  };
  // Volcano ignores the tasks' minimums when they add up to more than the group's.
  const taskTotal = [...minTaskMember.values()].reduce((sum, count) => sum + count, 0);
  if (taskTotal === 0 || taskTotal > minMember) return split(members, policies);

  const homes = new Map(
    policies.map((policy) => [policy, new Set(members.filter((pod) => policyOf(pod) === policy).map(taskOf))]),
  );
  const homeOf = (policy: SubGroupPolicy): string => {
    const tasks = [...(homes.get(policy) ?? [])].map((task) => (minTaskMember.has(task) ? task : ""));
    return new Set(tasks).size <= 1
      ? (tasks[0] ?? "")
      : unsupported(`subgroup policy ${policy.name} spans tasks that each have a minimum`);
  };
  const byTask = groupBy(members, (pod) => (minTaskMember.has(taskOf(pod)) ? taskOf(pod) : ""));
  const children = [...minTaskMember, ["", 0] as const].map(([task, minPods]) =>
    group(task ? `task ${task}` : "other tasks", {
      ...split(
        byTask.get(task) ?? [],
        policies.filter((policy) => homeOf(policy) === task),
      ),
      minPods,
    }),
  );
  return { children };
}

function subGroups(policy: SubGroupPolicy, pods: readonly Member[], store: Store): Group {
  const constraint = constraintOf(policy.tier, store);
  const byValues = groupBy(pods, (pod) => policy.labelKeys.map((key) => labelOf(pod.labels, key)).join("-"));
  const children = [...byValues].map(([values, members]) =>
    group(values ? `${policy.name}-${values}` : policy.name, { ...constraint, members, minPods: policy.size }),
  );
  return group(policy.name, { children, minChildren: policy.minSubGroups });
}
