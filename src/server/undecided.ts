// The gangs whose latest refusal was no verdict. Their bound members are not deleted, since the rest may fit after all.
import { podKind } from "../formats/core/pod.js";
import type { PlaceResult, Refusal } from "../model/results.js";
import type { ClusterView } from "../state/view.js";
import { isWaiting } from "../state/waiting.js";

const OPEN_CODES: readonly Refusal["code"][] = ["searching", "gave-up", "preempting"];

export class Undecided {
  /** By gang, the id of one member that waits. */
  private readonly gangs = new Map<string, string>();

  constructor(private readonly view: ClusterView) {}

  record({ placements, unplaced }: PlaceResult): void {
    for (const { gang } of [...placements, ...unplaced]) this.gangs.delete(gang ?? "");
    for (const { gang, pod, code } of unplaced) if (gang && OPEN_CODES.includes(code)) this.gangs.set(gang, pod);
  }

  has(gang: string): boolean {
    return this.gangs.has(gang) || this.view.holds.all.some((own) => own.purpose === "settling" && own.holder === gang);
  }

  tick(): void {
    for (const [gang, id] of this.gangs) {
      const pod = this.view.objects.all(podKind).get(id);
      if (!pod || !isWaiting(pod)) this.gangs.delete(gang);
    }
  }
}
