// Gives each clique its pods.
import { create, remove, type Write } from "../controller/actions.js";
import { DEFAULT_SCHEDULER, OWN_GATE } from "../formats/core/pod.js";
import { GROVE_GATE, POD_CLIQUE_LABEL } from "../formats/gangs/grove.js";
import { CLIQUE_INDEX } from "../formats/gangs/rank.js";
import { podsOf } from "../formats/workloads/clique-layout.js";
import { type ApiObject, controllerOf, referenceTo } from "../kube/objects.js";
import { type ApiPod, POD } from "../kube/pods.js";
import { compareText } from "../model/collections.js";
import { CLIQUE, type CliqueObject, type ContainerSpec, HASH_LABEL } from "./api.js";
import { ownedBy, DESIRED_HASH } from "./children.js";
import { claimsOfPod } from "./claims.js";
import { hashOf } from "./definition.js";
import { isReady, isScheduled, isUpdated } from "./health.js";
import { parentsOf, initContainerFor } from "./ordering.js";
import { isActive, type LiveClique, type Replica } from "./replica.js";

export interface WorkloadSettings {
  readonly initImage: string;
  /** Pods for these schedulers need no gate of topofit's. */
  readonly pluginSchedulers: readonly string[];
}

/** A template that the API server refuses is found out with few requests. */
const MAX_CREATES = 256;
const PHASES = ["Pending", "Unknown", "Running"];

/** `pods` are all that bear the replica's labels. */
export function syncPods(
  replica: Replica,
  pods: readonly ApiPod[],
  cliques: readonly CliqueObject[],
  settings: WorkloadSettings,
): Write[] {
  const owners = new Set(cliques.map(({ metadata }) => metadata.uid));
  const isOrphan = (pod: ApiPod): boolean => !owners.has(controllerOf(pod)?.uid);
  // The garbage collector is not waited for: a successor takes the hostname once its predecessor is being deleted.
  const leftovers = pods.filter(
    (pod) =>
      controllerOf(pod)?.kind === CLIQUE.name && !pod.metadata.deletionTimestamp && (!isActive(pod) || isOrphan(pod)),
  );
  if (leftovers.length > 0) return leftovers.map((pod) => remove(POD, pod));

  const taken = new Set(pods.map(({ metadata }) => metadata.name));
  const writes: Write[] = [];
  for (const clique of replica.cliques) {
    const { object, replicas } = clique;
    const usedIndexes = new Set<number>();
    for (const pod of clique.pods.toSorted((a, b) => compareForScaleDown(b, a, clique))) {
      const index = Number(pod.metadata.labels?.[CLIQUE_INDEX]);
      if (usedIndexes.size < replicas && !usedIndexes.has(index)) usedIndexes.add(index);
      else writes.push(remove(POD, pod));
    }
    for (let index = 0; object && usedIndexes.size < replicas && writes.length < MAX_CREATES; index++) {
      if (usedIndexes.has(index)) continue;
      usedIndexes.add(index);
      writes.push(
        create(
          POD,
          podFor(replica, clique, object, index, nameFor(object, index, taken), settings),
          referenceTo(CLIQUE, object),
        ),
      );
    }
  }
  return writes;
}

/** The pod that compares lowest is deleted first when a clique shrinks. */
function compareForScaleDown(a: ApiPod, b: ApiPod, clique: LiveClique): number {
  const by = (rank: (pod: ApiPod) => number | boolean): number => Number(rank(a)) - Number(rank(b));
  return (
    by(isScheduled) ||
    by(({ status }) => PHASES.indexOf(status?.phase ?? "Pending")) ||
    by(isReady) ||
    by((pod) => isUpdated(pod, clique)) ||
    compareText(b.metadata.creationTimestamp ?? "", a.metadata.creationTimestamp ?? "") ||
    by(({ metadata }) => -Number(metadata.labels?.[CLIQUE_INDEX]))
  );
}

/** A pod's name looks generated, but is the same whoever works it out, so a repeated create fails. */
function nameFor({ metadata }: CliqueObject, index: number, taken: Set<string>): string {
  for (let attempt = 0; ; attempt++) {
    const digits = parseInt(hashOf([metadata.uid, metadata.labels?.[HASH_LABEL], index, attempt]).slice(0, 12), 16);
    const name = `${metadata.name}-${digits.toString(36).slice(-5)}`;
    if (taken.size < taken.add(name).size) return name;
  }
}

function podFor(
  replica: Replica,
  clique: LiveClique,
  object: CliqueObject,
  index: number,
  name: string,
  settings: WorkloadSettings,
): ApiObject {
  const { namespace, labels } = object.metadata;
  const { [DESIRED_HASH]: hash, ...annotations } = object.metadata.annotations ?? {};
  const { podSpec } = object.spec;
  const variables = environmentOf(replica, clique, index);
  const claims = claimsOfPod(replica, clique, index).map(({ name }) => ({
    name: name.length > 63 ? hashOf(name) : name,
    resourceClaimName: name,
  }));
  const withEnvAndClaims = (container: ContainerSpec): ContainerSpec => ({
    ...container,
    env: [...variables, ...(container.env ?? []).filter((own) => !variables.some(({ name }) => name === own.name))],
    ...(claims.length > 0 && {
      resources: {
        ...container.resources,
        claims: [...(container.resources?.claims ?? []), ...claims.map(({ name }) => ({ name }))],
      },
    }),
  });
  const parents = parentsOf(replica, clique);
  const init = parents.length > 0 ? initContainerFor(replica.set, clique, parents, settings.initImage) : undefined;
  const gates = new Set([
    ...(podSpec.schedulingGates ?? []).map(({ name }) => name),
    GROVE_GATE,
    ...(settings.pluginSchedulers.includes(podSpec.schedulerName ?? DEFAULT_SCHEDULER) ? [] : [OWN_GATE]),
  ]);
  const pod = {
    metadata: {
      name,
      namespace,
      labels: { ...labels, [POD_CLIQUE_LABEL]: clique.name, [CLIQUE_INDEX]: String(index) },
      annotations,
      ownerReferences: [ownedBy(CLIQUE, object)],
    },
    spec: {
      ...podSpec,
      hostname: `${clique.name}-${index}`,
      subdomain: replica.name,
      schedulingGates: [...gates].map((name) => ({ name })),
      containers: podSpec.containers.map(withEnvAndClaims),
      initContainers: [...(podSpec.initContainers?.map(withEnvAndClaims) ?? []), ...(init ? [init.container] : [])],
      volumes: [...(podSpec.volumes ?? []), ...(init?.volumes ?? [])],
      resourceClaims: [...(podSpec.resourceClaims ?? []), ...claims],
    },
  };
  return pod;
}

function environmentOf(
  { set, index, name }: Replica,
  { name: clique, member }: LiveClique,
  podIndex: number,
): { name: string; value: string }[] {
  const variables = {
    PCS_NAME: set.metadata.name,
    PCS_INDEX: index,
    PCLQ_NAME: clique,
    HEADLESS_SERVICE: `${name}.${set.metadata.namespace}.svc.cluster.local`,
    PCLQ_POD_INDEX: podIndex,
    ...(member && {
      PCSG_NAME: member.group.name,
      PCSG_TEMPLATE_NUM_PODS: podsOf(member.group.shape.cliques),
      PCSG_INDEX: member.index,
    }),
  };
  return Object.entries(variables).map(([key, value]) => ({ name: `GROVE_${key}`, value: String(value) }));
}
