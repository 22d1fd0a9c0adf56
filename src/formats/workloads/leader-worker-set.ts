import { chunks, groupBy } from "../../model/collections.js";
import { constrain, type Group, group } from "../../model/gang.js";
import { labelOf } from "../../model/selector.js";
import { type Member, readPodTemplate, type Template } from "../core/pod.js";
import { setting } from "../gangs/format.js";
import { graft } from "../gangs/graft.js";
import { WORKER_INDEX } from "../gangs/rank.js";
import type { Workload, WorkloadKind } from "./expansion.js";
import { workloadGroup } from "./pod-sets.js";

const PREFIX = "leaderworkerset.sigs.k8s.io/";
const GROUP_KEY = `${PREFIX}group-key`;
export const LWS_NAME = `${PREFIX}name`;
export const LWS_GROUP = `${PREFIX}group-index`;

interface LeaderWorkerSet extends Workload {
  readonly replicas: number;
  readonly groupSize: number;
  readonly worker: Template;
  readonly leader: Template | undefined;
  readonly subGroupSize: number | undefined;
  readonly leaderExcluded: boolean;
  /** The levels of which each group, and each subgroup, has a domain to itself. */
  readonly exclusive: string | undefined;
  readonly subExclusive: string | undefined;
}

/** Each group of a leader and its workers is a gang. */
export const leaderWorkerSetKind: WorkloadKind<LeaderWorkerSet> = {
  group: "leaderworkerset.x-k8s.io",
  name: "LeaderWorkerSet",
  namespaced: true,
  read(object, meta) {
    const replicas = object.get("spec").get("replicas").optionalInteger() ?? 1;
    const templates = object.get("spec").get("leaderWorkerTemplate");
    const groupSize = templates.get("size").optionalInteger(1) ?? 1;
    const worker = readPodTemplate(templates.get("workerTemplate"));
    const leader = templates.get("leaderTemplate").present
      ? readPodTemplate(templates.get("leaderTemplate"))
      : undefined;
    const policy = templates.get("subGroupPolicy");
    const subGroupSize = policy.get("subGroupSize").optionalInteger(1);
    const leaderExcluded =
      policy.get("subGroupPolicyType").optionalChoice(["LeaderWorker", "LeaderExcluded"]) === "LeaderExcluded";
    const [exclusive, subExclusive] = ["", "subgroup-"].map((scope) =>
      setting(meta.annotations, `${PREFIX}${scope}exclusive-topology`),
    );

    return {
      meta,
      size: replicas * groupSize,
      replicas,
      groupSize,
      worker,
      leader,
      subGroupSize,
      leaderExcluded,
      exclusive,
      subExclusive,
    };
  },
  expand(
    { meta, replicas, groupSize, worker, leader, subGroupSize, leaderExcluded, exclusive, subExclusive },
    expansion,
  ) {
    const existing = groupBy(expansion.labelled(meta.namespace, LWS_NAME, meta.name), (pod) =>
      labelOf(pod.labels, LWS_GROUP),
    );
    const indexes = Array.from({ length: replicas }, (_, replica) => replica);
    return indexes
      .filter((replica) => !expansion.isPartial || existing.has(String(replica)))
      .map((replica) => {
        const id = `${meta.id}-${replica}`;
        const members = expansion.fill({
          workload: meta,
          kind: "LeaderWorkerSet",
          count: groupSize,
          existing: existing.get(String(replica)) ?? [],
          indexLabel: WORKER_INDEX,
          describe: (index) => ({
            name: index === 0 ? `${meta.name}-${replica}` : `${meta.name}-${replica}-${index}`,
            template: (index === 0 && leader) || worker,
            labels: {
              [LWS_NAME]: meta.name,
              [LWS_GROUP]: String(replica),
              [WORKER_INDEX]: String(index),
              [GROUP_KEY]: `${meta.name}-${replica}`,
            },
          }),
        });
        const sets = leader
          ? [
              { name: "leader", members: members.slice(0, 1), annotations: leader.annotations },
              { name: "workers", members: members.slice(1), annotations: worker.annotations, firstIndex: 1 },
            ]
          : [{ name: "workers", members, annotations: worker.annotations }];
        const build = (): Group => {
          let root = workloadGroup(id, meta.annotations, sets, expansion.context.store);
          if (subExclusive && subGroupSize) {
            const constraint = {
              required: subExclusive,
              exclusiveAmong: { label: `${PREFIX}subgroup-key`, namespace: meta.namespace },
            };
            const children = subGroupsOf(members, subGroupSize, leaderExcluded).map((pods, i) =>
              group(`subgroup ${i}`, { ...constraint, members: pods }),
            );
            const loose =
              leaderExcluded && (groupSize - 1) % subGroupSize === 0
                ? [group("leader", { members: members.slice(0, 1) })]
                : [];
            root = graft(group(id, { children: [...loose, ...children] }), [root]);
          }
          return constrain(root, {
            required: exclusive,
            exclusiveAmong: { label: GROUP_KEY, namespace: meta.namespace },
          });
        };
        return { id, members, build: () => ({ id, root: build() }) };
      });
  },
};

/** Where the size divides the workers, the leader is an extra pod of the first subgroup, or of none. */
function subGroupsOf(members: readonly Member[], size: number, leaderExcluded: boolean): Member[][] {
  if ((members.length - 1) % size !== 0) return chunks(members, size);
  const [first = [], ...others] = chunks(members.slice(1), size);
  return [leaderExcluded ? first : [...members.slice(0, 1), ...first], ...others];
}
