// Work that awaits Kueue, with each choice of flavors that it could be given.
import type { Member } from "../../formats/core/pod.js";
import { type Assignment, MAX_ASSIGNMENTS } from "../../formats/sharing/kueue.js";
import { mapGroups } from "../../model/gang.js";
import type { Pod } from "../../model/pod.js";
import type { Work } from "../../model/queue.js";
import type { Quotas } from "../quotas.js";

const choicesOf = (pod: Pod): readonly Assignment[] => (pod as Member).awaitedFlavors ?? [];

/** In the order in which Kueue tries them, so the first is the work itself. Undefined if there is no choice. */
export function flavoredLike(work: Work): Work[] | undefined {
  if (!work.pending.some((pod) => choicesOf(pod).length > 1)) return undefined;
  // The pods of one pod set get the same flavors.
  const setOf = (pod: Pod): unknown => choicesOf(pod)[0]?.flavors;
  let picks = [new Map<unknown, number>()];
  for (const [set, choices] of new Map(work.pending.map((pod) => [setOf(pod), choicesOf(pod)]))) {
    if (choices.length < 2) continue;
    picks = picks.flatMap((pick) => choices.map((_, index) => new Map(pick).set(set, index))).slice(0, MAX_ASSIGNMENTS);
  }
  const others = picks.slice(1).map((pick): Work => {
    const pods = new Map<Pod, Member>();
    for (const pod of work.pending) {
      const choice = choicesOf(pod)[pick.get(setOf(pod)) ?? 0];
      if (choice) pods.set(pod, { ...(pod as Member), shape: choice.shape, awaitedFlavors: [choice] });
    }
    const flavored = (pod: Pod): Pod => pods.get(pod) ?? pod;
    const gang = work.gang && {
      ...work.gang,
      root: mapGroups(work.gang.root, (group) => ({ ...group, members: group.members.map(flavored) })),
    };
    return { gang, pending: work.pending.map(flavored), first: flavored(work.first) };
  });
  return [work, ...others];
}

/** The first that its quota allows whole, or else in part. */
export function chooseFlavors(choices: readonly Work[], quotas: Quotas): Work | undefined {
  const fitting = choices.filter((choice) => !quotas.refuses(choice));
  const needsNoLoan = (choice: Work): boolean => {
    const entry = quotas.judged(choice);
    return !entry?.branch.queue.borrowsLast || quotas.shares.isGuaranteed(entry.branch, entry.demand);
  };
  return fitting.find(needsNoLoan) ?? fitting[0] ?? choices.find((choice) => quotas.allowedOf(choice));
}
