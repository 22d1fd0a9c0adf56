import { isDeepStrictEqual } from "node:util";
import type { Member, PodObject } from "../formats/core/pod.js";
import { gangKeyOf } from "../formats/grouping.js";
import { getOrCreate } from "../model/collections.js";

/** The unbound pods that may be in a gang, so that one member is enough to find the others. */
export class Waiting {
  private readonly byCircle = new Map<string, Map<string, PodObject>>();
  private readonly circles = new Map<string, string>();

  /** Returns the circles in which something that matters to placement has changed. */
  replace(before: PodObject | undefined, after: PodObject | undefined, memberOf: (pod: PodObject) => Member): string[] {
    const left = before && this.delete(before.meta.id);
    const joined = after && isWaiting(after) ? gangKeyOf(memberOf(after)) : undefined;
    if (after && joined !== undefined) {
      this.circles.set(after.meta.id, joined);
      getOrCreate(this.byCircle, joined, () => new Map<string, PodObject>()).set(after.meta.id, after);
    }
    if (left === undefined && joined === undefined) return [];
    // A binding frees nothing, and a scheduler's own note of a failure must not wake it again.
    if (after?.nodeName !== undefined || (before && after && isDeepStrictEqual(essence(before), essence(after))))
      return [];
    return [...new Set([left, joined])].flatMap((circle) => circle ?? []);
  }

  /** Each with its circle. The pods themselves, and any that bear their names, are left out. */
  near(pods: readonly Member[]): (readonly [circle: string, pod: PodObject])[] {
    const ids = new Set(pods.map(({ id }) => id));
    return [...new Set(pods.flatMap((pod) => gangKeyOf(pod) ?? []))].flatMap((circle) =>
      this.inCircle(circle).flatMap((pod) => (ids.has(pod.meta.id) ? [] : [[circle, pod] as const])),
    );
  }

  hasCircle(circle: string): boolean {
    return this.byCircle.has(circle);
  }

  inCircle(circle: string | undefined): PodObject[] {
    return [...(this.byCircle.get(circle ?? "")?.values() ?? [])];
  }

  private delete(id: string): string | undefined {
    const circle = this.circles.get(id);
    if (circle === undefined) return undefined;
    const pods = this.byCircle.get(circle);
    this.circles.delete(id);
    if (pods?.delete(id) && pods.size === 0) this.byCircle.delete(circle);
    return circle;
  }
}

export function isWaiting({ nodeName, phase, meta }: PodObject): boolean {
  return nodeName === undefined && phase === "active" && !meta.terminating;
}

function essence(pod: PodObject): object {
  return { ...pod, nominatedNode: undefined, meta: { ...pod.meta, position: 0 } };
}
