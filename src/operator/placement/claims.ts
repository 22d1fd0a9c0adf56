// Looks after the allocations that the operator has written. It goes by the claims' annotations, so it needs no memory
// of the plans that they were for.
import { type Action, recordEvent, requeue } from "../../controller/actions.js";
import type { Cache } from "../../controller/cache.js";
import type { Manager } from "../../controller/manager.js";
import { deviceKeyOf } from "../../model/claims.js";
import { getOrCreate } from "../../model/collections.js";
import { controllerOf, idOf } from "../../kube/objects.js";
import { type ApiPod, claimIdsOf } from "../../kube/pods.js";
import { type ApiClaim, deallocate, isOwn, isPlanned } from "./allocations.js";
import { isMarkedForDeletion, markForDeletion, warning } from "./disruption.js";
import { type PodView, viewOf } from "./pods.js";
import type { Answer } from "./state.js";

/** The service's answers are no objects, so no watch reports them. */
const POLL_MS = 250;

/** `answerFor` gives the present leader's latest answer for a gang key. */
export function addClaimController(
  manager: Manager,
  { pods, claims }: { pods: Cache<ApiPod>; claims: Cache<ApiClaim> },
  answerFor: (key: string) => Answer | undefined,
): void {
  const usersOf = pods.index((pod) => pod.spec.resourceClaims && [...claimIdsOf(pod).values()]);
  const holdersOf = claims.index(exclusiveDevicesOf);
  const rivalsOf = (claim: ApiClaim): ApiClaim[] =>
    exclusiveDevicesOf(claim).flatMap((device) => holdersOf(device).filter((other) => other !== claim));

  manager.add("claims", ({ watch }) => {
    watch(claims, (claim) => [claim, ...rivalsOf(claim)].filter(isPlanned).map(idOf));
    return {
      reconcile(id, nowMs) {
        const claim = claims.get(id);
        if (!claim || !isPlanned(claim)) return [];
        const users = usersOf(id).map(viewOf);
        if (claim.status?.reservedFor?.length) {
          const rival = rivalsOf(claim).find((other) => !isPlanned(other) && other.status?.reservedFor?.length);
          const uids = new Set(claim.status.reservedFor.map(({ uid }) => uid));
          return rival ? users.flatMap((pod) => (uids.has(pod.uid) ? giveWay(pod, id, nowMs) : [])) : [];
        }
        if (!isOwn(claim)) return [];
        const isWanted = users.some((pod) =>
          pod.raw.spec.nodeName
            ? !!claim.status?.allocation && !/^(Succeeded|Failed)$/.test(pod.raw.status?.phase ?? "")
            : mayHaveSeat(pod, answerFor(pod.key ?? "")),
        );
        return [isWanted ? requeue(POLL_MS) : deallocate(claim)];
      },
    };
  });
}

const seated = new WeakMap<Answer, ReadonlySet<string>>();

/** Until the service has answered for a pod, its plan may be one that an earlier leader began. */
function mayHaveSeat({ stage, uid }: PodView, answer: Answer | undefined): boolean {
  if (stage === "ignored") return false;
  if (!answer?.asked.has(uid)) return true;
  const uids = (): Set<string> => new Set(answer.reservations.flatMap(({ seats }) => seats.map((seat) => seat.uid)));
  return getOrCreate(seated, answer, uids).has(uid);
}

function exclusiveDevicesOf({ status }: ApiClaim): string[] {
  const { results = [] } = status?.allocation?.devices ?? {};
  return results.flatMap((result) => (result.adminAccess || result.shareID ? [] : deviceKeyOf(result)));
}

/** The last resort, for a scheduler that writes its choice so late that topofit has let its own pod go. */
function giveWay({ raw, stage }: PodView, claim: string, nowMs: number): Action[] {
  if (stage === "ignored" || isMarkedForDeletion(raw)) return [];
  const note = `Another scheduler has allocated a device of claim ${claim} a second time`;
  return controllerOf(raw)
    ? [markForDeletion(raw, "DeviceTaken", `${note}. The pod is deleted, for its controller to replace.`, nowMs)]
    : [
        recordEvent(
          warning(raw, "DeviceTaken", `${note}. The pod has no controller, so delete it and create it again.`),
        ),
      ];
}
