// Koordinator's gangs, which annotations on their pods make without any PodGroup.
import { at, compareText, getOrCreate, groupBy } from "../../model/collections.js";
import { parseDuration } from "../../model/duration.js";
import { type Group, group } from "../../model/gang.js";
import { isPending } from "../../model/pod.js";
import type { Member } from "../core/pod.js";
import { elasticQuotaKind } from "../sharing/elastic-quota.js";
import { Blocked, countSetting, type GangFormat, idIn, setting, unsupported } from "./format.js";

const PREFIX = "gang.scheduling.koordinator.sh/";
const NAME = `${PREFIX}name`;
export const KOORDINATOR_MINIMUM = `${PREFIX}min-available`;
export const KOORDINATOR_GROUPS = `${PREFIX}groups`;

const bundles = new WeakMap<Member, readonly string[] | undefined>();

function ownGangOf(pod: Member): string | undefined {
  return idIn(pod, setting(pod.annotations, NAME));
}

/** The ids of the gangs that start together with the pod's, and its own, in order. Undefined if they cannot be read. */
function bundleOf(pod: Member, own: string): readonly string[] | undefined {
  return getOrCreate(bundles, pod, () => {
    const listed = parse(setting(pod.annotations, KOORDINATOR_GROUPS) ?? "[]");
    const isList =
      Array.isArray(listed) && listed.every((id): id is string => typeof id === "string" && id.includes("/"));
    return isList ? [...new Set([own, ...listed])].sort(compareText) : undefined;
  });
}

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Only gangs that list each other are joined, so nobody can hold up another's gang by naming it. */
function gangOf(pod: Member): string | undefined {
  const own = ownGangOf(pod);
  return own && (bundleOf(pod, own)?.join("+") ?? own);
}

export const koordinator: GangFormat = {
  kinds: [],
  gangKeyOf: gangOf,
  open: ({ store, warnings }) => ({
    gangOf,
    build(id, members) {
      const first = at(members, 0);
      const [bundle] = members.map(
        (pod) =>
          bundleOf(pod, ownGangOf(pod) ?? id) ??
          unsupported(`${KOORDINATOR_GROUPS} is not a JSON list of namespace/name`),
      );
      const timeoutMs = parseDuration(setting(first.annotations, `${PREFIX}waiting-time`) ?? "") || undefined;
      if (bundle?.length === 1) return { id, root: groupOf(id, members), timeoutMs };

      const byGang = groupBy(members, (pod) => ownGangOf(pod) ?? id);
      const children = [...byGang].map(([gang, pods]) => ({ ...groupOf(gang, pods), gang }));
      // Once the gangs have started, one of them may finish before the others.
      const hasStarted = children.some(
        (child) => child.members.filter((pod) => !isPending(pod)).length >= child.minPods,
      );
      const absent = bundle?.find((gang) => !byGang.has(gang));
      if (absent && !hasStarted)
        throw new Blocked("incomplete", `gang ${absent} has no pod that lists the same groups`);
      if (store.all(elasticQuotaKind).size > 0 && members.some(({ namespace }) => namespace !== first.namespace))
        warnings.add("Only the quota of the first pod's namespace is judged for", id);
      return { id, root: group(id, { children }), timeoutMs };
    },
  }),
};

function groupOf(id: string, members: readonly Member[]): Group {
  const stated = members.find(({ annotations }) => setting(annotations, KOORDINATOR_MINIMUM) !== undefined);
  const minPods = stated && countSetting(stated.annotations, KOORDINATOR_MINIMUM);
  if (minPods === undefined)
    throw new Blocked("incomplete", `no pod of ${id} has the annotation ${KOORDINATOR_MINIMUM}`);
  return group(id, { members, minPods });
}
