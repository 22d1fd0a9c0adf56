import type { Member, PodObject } from "../formats/core/pod.js";
import { gangKeyOf, groupPods } from "../formats/grouping.js";
import { toMember } from "../formats/members.js";
import { readPlacement } from "../formats/placement-annotation.js";
import type { CheckGangResponse } from "../generated/topofit/v1/service.js";
import { mapGroups, membersOf, missingMembers } from "../model/gang.js";
import type { Pod } from "../model/pod.js";
import { keyOf, uidIn } from "../state/occupants.js";
import type { Live } from "./live.js";
import type { Undecided } from "./undecided.js";

/** The bound members of this pod's gang, if they are too few to be of use. */
export function findStranded(witness: PodObject, live: Live, undecided: Undecided): CheckGangResponse {
  const context = live.view.context();
  const member = toMember(witness, witness.meta, 0, context);
  const gangKey = gangKeyOf(member);
  const occupants = live.view.occupants.inGang(gangKey).filter(({ state }) => state !== "reserved");
  const keys = new Map<Pod, string>(occupants.map(({ pod, key }) => [pod, uidIn(key)]));
  const waiting = live.waiting.inGang(gangKey);
  // Where a gang is all the pods that there are, the waiting ones set its minimum.
  const pods = [...occupants.map(({ pod }) => pod), ...waiting.map((pod) => toMember(pod, pod.meta, 0, context))];
  if (!pods.some(({ id }) => id === member.id)) pods.push(member);
  const gang = groupPods(pods, context, [], { toCome: "none" }).gangs.find(({ root }) =>
    membersOf(root).some(({ id }) => id === member.id),
  );
  // Without its definition, a gang's minimum is not known.
  if (!gang || gang.blocked) return { stranded: [], interrupted: false, undecided: false };

  const root = mapGroups(gang.root, (group) => ({ ...group, members: group.members.filter((pod) => keys.has(pod)) }));
  const stranded = missingMembers(root) === undefined ? [] : (membersOf(root) as Member[]);
  // A client that does not know `undecided` deletes whatever is listed.
  if (stranded.length > 0 && undecided.has(gang.id)) return { stranded: [], interrupted: false, undecided: true };
  const unbound = new Set<string | undefined>(waiting.map((pod) => uidIn(keyOf(pod))));
  return {
    stranded: stranded.map((pod) => ({ pod: pod.id, uid: keys.get(pod) ?? "" })),
    interrupted: stranded.some(({ annotations }) => unbound.has(readPlacement(annotations)?.next)),
    undecided: false,
  };
}
