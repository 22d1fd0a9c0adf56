// Says why pods wait, where the kernel does not know all of it: quotas, holds and vetoes.
import { unplacedPod } from "../kernel/decode/outcome.js";
import type { Outcome } from "../kernel/session.js";
import { compareText } from "../model/collections.js";
import { membersOf } from "../model/gang.js";
import { nameOf, type Work } from "../model/queue.js";
import type { Branch } from "../model/queue-tree.js";
import type { Refusal } from "../model/results.js";
import { abridge } from "../model/words.js";
import { heldAgainst, holdsAgainst } from "../state/closures.js";
import { type Hold, nodesOf } from "../state/holds.js";
import type { ClusterView } from "../state/view.js";
import type { HeldRoom } from "./held-room.js";
import { minimumOf, type Quotas, requestOf } from "./quotas.js";
import type { Turn } from "./turn.js";

const NAMES_SHOWN = 3;

/** The turn with every pod that waits in its outcome. What has been placed must be charged to the quotas already. */
export function explainWaiting(turn: Turn, view: ClusterView, quotas: Quotas, held: HeldRoom, place = ""): Turn {
  const outcome = turn.tried === turn.work ? turn.outcome : withLeftOut(turn, quotas);
  const remarks = remarksOn(turn, view, held) + place;
  if (!remarks) return outcome === turn.outcome ? turn : { ...turn, outcome };
  const unplaced = outcome.unplaced.map((pod) => ({ ...pod, message: pod.message + remarks }));
  return { ...turn, outcome: { ...outcome, unplaced } };
}

/** `position` counts the work that waits in the queue, from 1. */
export function remarkOnPosition({ title }: Branch, position: number): string {
  return ` It is at position ${position} in ${title}.`;
}

export function withoutPosition(message: string): string {
  return message.replace(/ It is at position \d+ in [A-Za-z ]+ \S+\.(?= |$)/, "");
}

/** What the work's own holds are waiting for, to follow its refusal. */
export function remarkOnHolds(holds: readonly Hold[]): string {
  const made = holds.filter(({ isNomination }) => !isNomination);
  if (made.length === 0) return "";
  const nodes = abridge([...new Set(made.flatMap(nodesOf))], NAMES_SHOWN);
  if (made.some(({ move }) => move)) return ` It replaces what was moved, and waits for its seat on ${nodes}.`;
  if (made.some(({ purpose }) => purpose === "moves")) return ` Moves are under way to make room for it on ${nodes}.`;
  const until = made.some(({ purpose }) => purpose === "draining") ? "enough pods" : "the evicted pods";
  if (made.some(({ purpose }) => purpose === "settling"))
    return ` It holds ${nodes} until the zone reports show the pods that have just come or gone.`;
  return ` It holds ${nodes} until ${until} have left.`;
}

function remarksOn({ work, outcome }: Turn, view: ClusterView, held: HeldRoom): string {
  const { exclusions, holds } = view;
  if (exclusions.isEmpty && holds.isEmpty) return "";
  const vetoed = work.pending.find((pod) => exclusions.reasonFor(pod));
  const isShortOfRoom = outcome.unplaced.some(({ code }) => code === "cannot-fit" || code === "gave-up");
  const holders = isShortOfRoom ? holdersAgainst(work, view, held) : [];
  const seated = holds.ofSeats.filter((hold) => held.isOpen(hold) && hold.holder !== work.gang?.id);
  const isInTheWay = (hold: Hold): boolean =>
    isShortOfRoom ||
    (hold.holder.startsWith(`${work.first.namespace}/`) && outcome.unplaced.some(({ code }) => code === "over-quota"));
  const keepers = seated
    .filter(isInTheWay)
    .map(({ holder }) => holder)
    .sort(compareText);
  return [
    vetoed ? ` Pod ${vetoed.id} was refused a node: ${exclusions.reasonFor(vetoed)}.` : "",
    holders.length > 0 ? ` Room is held for ${abridge(holders, NAMES_SHOWN)}.` : "",
    keepers.length > 0 ? ` Seats are kept for pods to come of ${abridge(keepers, NAMES_SHOWN)}.` : "",
    outcome.placements.length === 0 ? remarkOnHolds(holds.of(work)) : "",
  ].join("");
}

function holdersAgainst(work: Work, view: ClusterView, held: HeldRoom): string[] {
  const closing = new Set(heldAgainst(view, work, work.first).map(({ hold }) => hold));
  return holdsAgainst(view, work)
    .filter((hold) => held.isOpen(hold) && hold.purpose !== "seats" && (hold.isNomination || closing.has(hold.holder)))
    .map(({ holder }) => holder)
    .sort(compareText);
}

/** Adds the members that were not tried: for their quota, or because only the minimum was sure to fit. */
function withLeftOut({ work, tried, outcome }: Turn, quotas: Quotas): Outcome {
  const { gang, first } = work;
  const triedPods = new Set(tried?.pending);
  const leftOut = work.pending.filter((pod) => !triedPods.has(pod));
  const minimum = tried ? undefined : minimumOf(work);
  const waiting = minimum?.pending ?? (outcome.placements.length > 0 ? leftOut : work.pending);
  const [name, request] = [`${gang && gang.id !== first.id ? "Gang" : "Pod"} ${nameOf(work)}`, requestOf(waiting)];
  const refusal: Refusal = quotas.refuses(work, request)
    ? quotas.refusal(minimum ? name : `${name}, for its further members,`, work, request)
    : { code: "cannot-fit", message: `${name} starts without this member, for which there is no room left.` };
  const own = outcome.gangs.find((summary) => summary.gang === gang?.id);
  const running = gang ? membersOf(gang.root).length - work.pending.length : 0;
  const summary =
    gang && gang.id !== first.id && (own ?? { gang: gang.id, running, placed: 0, unplaced: 0, domains: [] });
  return {
    ...outcome,
    unplaced: [...outcome.unplaced, ...leftOut.map((pod) => unplacedPod(pod, gang?.id, refusal))],
    gangs: [
      ...(summary ? [{ ...summary, unplaced: summary.unplaced + leftOut.length }] : []),
      ...outcome.gangs.filter((other) => other !== own),
    ],
  };
}
