// scheduler-plugins' PodGroup, under its present and its former API group, and the labels that came before both.
import { type Constraint, group } from "../../model/gang.js";
import { isPending } from "../../model/pod.js";
import { type Amounts, POD_SLOTS } from "../../model/quantity.js";
import { labelOf } from "../../model/selector.js";
import type { Member } from "../core/pod.js";
import type { Kind } from "../kind.js";
import { annotatedConstraint, countSetting, type GangFormat, idIn, notFound, setting } from "./format.js";
import { KOORDINATOR_GROUPS, KOORDINATOR_MINIMUM } from "./koordinator.js";

interface PodGroup {
  readonly minMember: number;
  readonly minResources: Amounts;
  readonly constraint: Constraint;
  readonly timeoutSeconds?: number | undefined;
  /** Koordinator would start it only together with other gangs. */
  readonly isBundled?: boolean;
}

const kinds = ["scheduling.x-k8s.io", "scheduling.sigs.k8s.io"].map((apiGroup): Kind<PodGroup> => ({
  group: apiGroup,
  name: "PodGroup",
  namespaced: true,
  read: (object, meta) => ({
    minMember: object.get("spec").get("minMember").optionalInteger() ?? 0,
    minResources: object.get("spec").get("minResources").amounts(),
    constraint: annotatedConstraint(meta.annotations),
    isBundled: setting(meta.annotations, KOORDINATOR_GROUPS) !== undefined,
    timeoutSeconds: object
      .get("spec")
      .get("scheduleTimeoutSeconds")
      .optionalInteger(-(2 ** 31)),
  }),
}));

export const POD_GROUP_LABEL = "scheduling.x-k8s.io/pod-group";

function gangOf(pod: Member): string | undefined {
  const { labels } = pod;
  return idIn(
    pod,
    labelOf(labels, POD_GROUP_LABEL) ??
      labelOf(labels, "pod-group.scheduling.sigs.k8s.io") ??
      labelOf(labels, "pod-group.scheduling.sigs.k8s.io/name"),
  );
}

export const coscheduling: GangFormat = {
  kinds,
  gangKeyOf: gangOf,
  open: ({ store, warnings }) => ({
    gangOf,
    build(id, members) {
      const podGroup =
        kinds.map((kind) => store.all(kind).get(id)).find(Boolean) ?? fromLabels(members) ?? notFound("PodGroup", id);
      const waiting = members.find(isPending);
      if (waiting && (podGroup.isBundled || setting(waiting.annotations, KOORDINATOR_GROUPS) !== undefined))
        warnings.add(`${KOORDINATOR_GROUPS} is not judged for a PodGroup, so it may start without the others`, id);
      return {
        id,
        root: group(id, { ...podGroup.constraint, members, minPods: podGroup.minMember }),
        minResources: stillNeeded(podGroup.minResources, podGroup.minMember, members),
        timeoutMs: 1000 * Math.max(0, podGroup.timeoutSeconds ?? 0) || undefined,
      };
    },
  }),
};

function fromLabels([first]: readonly Member[]): PodGroup | undefined {
  const minMember =
    first &&
    (countSetting(first.labels, "pod-group.scheduling.sigs.k8s.io/min-available") ??
      countSetting(first.annotations, KOORDINATOR_MINIMUM));
  return minMember === undefined ? undefined : { minMember, minResources: new Map(), constraint: {} };
}

/** What the group's running pods hold counts towards its `minResources`. Once it has started, they are not checked. */
export function stillNeeded(minResources: Amounts, minMember: number, members: readonly Member[]): Amounts | undefined {
  if (minResources.size === 0) return undefined;
  const running = members.filter((pod) => !isPending(pod));
  if (running.length >= Math.max(1, minMember)) return undefined;
  const held = (resource: string): number =>
    running.reduce((sum, pod) => sum + (pod.shape.requests.get(resource) ?? 0), 0);
  const wanted = new Map(minResources).set(POD_SLOTS, minMember);
  return new Map([...wanted].map(([resource, amount]) => [resource, Math.max(0, amount - held(resource))]));
}
