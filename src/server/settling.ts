// Until a node's report shows its latest pods, the ledger assumes the worst of its zones. That may refuse work which
// fits, so no pod is deleted over such a refusal: the work holds the nodes that it would get, and waits for the reports.
import { mapGroups, membersOf, missingMembers } from "../model/gang.js";
import { isPending } from "../model/pod.js";
import { nameOf, priorityOf, type Work } from "../model/queue.js";
import { mayPin } from "../model/shape.js";
import { type Hold, nodesOf } from "../state/holds.js";
import type { Live } from "./live.js";
import { whileWatching } from "./meanwhile.js";
import type { ReplicaFeed } from "./replica-feed.js";

export function isPartlyBound({ gang }: Work): boolean {
  if (!gang || membersOf(gang.root).every(isPending)) return false;
  const bound = mapGroups(gang.root, (group) => ({
    ...group,
    members: group.members.filter((pod) => !isPending(pod)),
  }));
  return missingMembers(bound) !== undefined;
}

/** Undefined if the work would not fit even with the best that the reports can come to show. */
export async function settlingHold(work: Work, live: Live, replica: ReplicaFeed): Promise<Hold | undefined> {
  const { view, ledger, now } = live;
  if (!work.pending.some(({ shape }) => mayPin(shape))) return undefined;
  const own = view.holds.of(work).find(({ purpose }) => purpose === "settling");
  // Some node of a busy cluster is always in doubt, so a preemptor waits only for those that it has held.
  const held = own && !isPartlyBound(work) ? new Set(nodesOf(own)) : undefined;
  const hoped = [...ledger.hopefulZones(now())].filter(([node]) => held?.has(node) ?? true);
  if (hoped.length === 0) return undefined;

  const seats = await replica.use(work.first.namespace, (run) => {
    const zones = new Map([...ledger.chargedZones(), ...hoped]);
    // Gangs that share a node in doubt may all fit there.
    const holds = view.holds.all.filter(({ purpose }) => purpose !== "settling");
    return whileWatching(
      view,
      () => run({ type: "turns", queue: [work], avoided: [] }, { zones, holds }),
      ({ placements }, { taken }) => {
        const pods = new Map(work.pending.map((pod) => [pod.id, pod]));
        // Another call may have placed the work since.
        if ([...taken].some((node) => view.occupants.podsOn(node).some(({ id }) => pods.has(id)))) return [];
        return placements.flatMap(({ pod: id, node }) => {
          const pod = pods.get(id);
          return pod ? [[id, { pod, node }] as const] : [];
        });
      },
    );
  });
  if (seats.length === 0) return undefined;
  // A new hold frees the old one's nodes, and that news would bring the work back at once.
  if (own?.seats.size === seats.length && seats.every(([id, { node }]) => own.seats.get(id)?.node === node)) return own;
  return {
    holder: nameOf(work),
    purpose: "settling",
    priority: priorityOf(work),
    seats: new Map(seats),
    evictions: new Map(),
    backfillEndsMs: 0,
    sinceMs: now(),
  };
}
