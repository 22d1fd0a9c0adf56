import { groupBy } from "../../model/collections.js";
import { constrain, type Group, group } from "../../model/gang.js";
import { labelOf, type Labels } from "../../model/selector.js";
import { readPodTemplate, type Template } from "../core/pod.js";
import { setting } from "../gangs/format.js";
import { graft } from "../gangs/graft.js";
import { indexAt, WORKER_INDEX } from "../gangs/rank.js";
import type { Workload, WorkloadKind } from "./expansion.js";
import { workloadGroup } from "./pod-sets.js";

const PREFIX = "leaderworkerset.sigs.k8s.io/";
const GROUP_KEY = `${PREFIX}group-key`;
const SUBGROUP_KEY = `${PREFIX}subgroup-key`;
export const LWS_NAME = `${PREFIX}name`;
export const LWS_GROUP = `${PREFIX}group-index`;

interface LeaderWorkerSet extends Workload {
  readonly replicas: number;
  readonly groupSize: number;
  readonly worker: Template;
  readonly leader: Template | undefined;
  readonly subGroupSize: number | undefined;
  readonly leaderExcluded: boolean;
  /** The workers are made only once their leader is bound, or ready. */
  readonly hasLateWorkers: boolean;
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
      hasLateWorkers: exclusive !== undefined || object.get("spec").get("startupPolicy").value === "LeaderReady",
      exclusive,
      subExclusive,
    };
  },
  expand({ meta, replicas, worker, leader, subGroupSize, leaderExcluded, exclusive, subExclusive, ...set }, expansion) {
    const existing = groupBy(expansion.labelled(meta.namespace, LWS_NAME, meta.name), (pod) =>
      labelOf(pod.labels, LWS_GROUP),
    );
    // The groups of a surge lie beyond the replicas.
    const begun = [...existing.keys()].map(Number).filter((replica) => replica >= 0 && existing.has(String(replica)));
    const wanted = Array.from({ length: expansion.isPartial ? 0 : replicas }, (_, replica) => replica);
    const indexes = [...new Set([...wanted, ...begun])].sort((a, b) => a - b);
    const subGroupLabels = (replica: number, index: number, groupSize: number): Labels => {
      const subGroup = subGroupSize && subGroupOf(index, groupSize, subGroupSize, leaderExcluded);
      if (subGroup === undefined) return {};
      return { [`${PREFIX}subgroup-index`]: String(subGroup), [SUBGROUP_KEY]: `${meta.name}-${replica}/${subGroup}` };
    };
    return indexes.map((replica) => {
      const id = `${meta.id}-${replica}`;
      const [member] = existing.get(String(replica)) ?? [];
      // A group of an earlier revision keeps the size that it was made with.
      const groupSize = (member && indexAt(member, `${PREFIX}size`)) || set.groupSize;
      const { members, absent } = expansion.fill({
        lateFrom: set.hasLateWorkers ? 1 : undefined,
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
            ...subGroupLabels(replica, index, groupSize),
          },
        }),
      });
      const sets = leader
        ? [
            { name: "leader", members: members.slice(0, 1), annotations: leader.annotations },
            { name: "workers", members: members.slice(1), absent, annotations: worker.annotations, firstIndex: 1 },
          ]
        : [{ name: "workers", members, absent, annotations: worker.annotations }];
      const build = (): Group => {
        let root = workloadGroup(id, meta.annotations, sets, expansion.context.store);
        if (subExclusive && subGroupSize) {
          const constraint = {
            required: subExclusive,
            exclusiveAmong: { label: SUBGROUP_KEY, namespace: meta.namespace },
          };
          const bySubGroup = groupBy(members.entries(), ([index]) =>
            subGroupOf(index, groupSize, subGroupSize, leaderExcluded),
          );
          const children = [...bySubGroup].map(([subGroup, entries]) => {
            const pods = entries.map(([, pod]) => pod);
            return subGroup === undefined
              ? group("leader", { members: pods })
              : group(`subgroup ${subGroup}`, { ...constraint, members: pods });
          });
          root = graft(group(id, { children }), [root]);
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
function subGroupOf(index: number, groupSize: number, size: number, leaderExcluded: boolean): number | undefined {
  if ((groupSize - 1) % size !== 0) return Math.floor(index / size);
  if (index === 0) return leaderExcluded ? undefined : 0;
  return Math.floor((index - 1) / size);
}
