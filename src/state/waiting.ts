import { isDeepStrictEqual } from "node:util";
import type { Member, PodObject } from "../formats/core/pod.js";
import { gangKeyOf } from "../formats/grouping.js";
import { getOrCreate } from "../model/collections.js";

/** The unbound pods that may be in a gang, so that one member is enough to find the others. */
export class Waiting {
  private readonly byGangKey = new Map<string, Map<string, PodObject>>();
  private readonly gangKeys = new Map<string, string>();

  /** Returns the gang keys under which something that matters to placement has changed. */
  replace(before: PodObject | undefined, after: PodObject | undefined, memberOf: (pod: PodObject) => Member): string[] {
    const left = before && this.delete(before.meta.id);
    const joined = after && isWaiting(after) ? gangKeyOf(memberOf(after)) : undefined;
    if (after && joined !== undefined) {
      this.gangKeys.set(after.meta.id, joined);
      getOrCreate(this.byGangKey, joined, () => new Map<string, PodObject>()).set(after.meta.id, after);
    }
    if (left === undefined && joined === undefined) return [];
    // A binding frees nothing, and a scheduler's own note of a failure must not wake it again.
    if (after?.nodeName !== undefined || (before && after && isDeepStrictEqual(essence(before), essence(after))))
      return [];
    return [...new Set([left, joined])].flatMap((gangKey) => gangKey ?? []);
  }

  /** The waiting pods that share a gang key with these, each with its key. The pods themselves, and any that bear their names, are left out. */
  near(pods: readonly Member[]): (readonly [gangKey: string, pod: PodObject])[] {
    const ids = new Set(pods.map(({ id }) => id));
    return [...new Set(pods.flatMap((pod) => gangKeyOf(pod) ?? []))].flatMap((gangKey) =>
      this.inGang(gangKey).flatMap((pod) => (ids.has(pod.meta.id) ? [] : [[gangKey, pod] as const])),
    );
  }

  hasGang(gangKey: string): boolean {
    return this.byGangKey.has(gangKey);
  }

  inGang(gangKey: string | undefined): PodObject[] {
    return [...(this.byGangKey.get(gangKey ?? "")?.values() ?? [])];
  }

  private delete(id: string): string | undefined {
    const gangKey = this.gangKeys.get(id);
    if (gangKey === undefined) return undefined;
    const pods = this.byGangKey.get(gangKey);
    this.gangKeys.delete(id);
    if (pods?.delete(id) && pods.size === 0) this.byGangKey.delete(gangKey);
    return gangKey;
  }
}

export function isWaiting({ nodeName, phase, meta }: PodObject): boolean {
  return nodeName === undefined && phase === "active" && !meta.terminating;
}

function essence(pod: PodObject): object {
  return { ...pod, nominatedNode: undefined, meta: { ...pod.meta, position: 0 } };
}
