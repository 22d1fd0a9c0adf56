// ElasticQuota's rules: a namespace may use up to its max, but all together only the sum of their guarantees.
import { CLASS_RESOURCE } from "../model/claims.js";
import { getOrCreate } from "../model/collections.js";
import type { Pod } from "../model/pod.js";
import { addTo, type Amounts, formatQuantity, isExtended, isHugePages, POD_SLOTS } from "../model/quantity.js";
import { gangWork, type Work } from "../model/queue.js";
import type { Quota } from "../model/quota.js";
import { surplusOf, without } from "../model/surplus.js";
import { usageOf } from "../model/shape.js";
import type { Refusal } from "../model/results.js";
import { quotasIn } from "../formats/sharing/elastic-quota.js";
import type { ClusterView } from "../state/view.js";

export interface Shortfall {
  readonly quota: Quota;
  readonly resource: string;
  /** `max` is the namespace's own, and `guarantees` the sum of every quota's min. */
  readonly limit: "max" | "guarantees";
  readonly allowed: number;
  readonly used: number;
  readonly wanted: number;
}

export class Quotas {
  private readonly used = new Map<string, Map<string, number>>();
  private readonly usedByAll = new Map<string, number>();
  private readonly guarantees = new Map<string, number>();

  private constructor(
    private readonly quotas: ReadonlyMap<string, Quota>,
    private readonly usedIn: (namespace: string) => Amounts,
  ) {
    for (const { namespace, min } of quotas.values()) {
      addTo(this.guarantees, min);
      addTo(this.usedByAll, usedIn(namespace));
    }
  }

  /** The view's quotas and their use. Charges are kept here, and leave the view as it is. */
  static in({ objects, occupants }: ClusterView): Quotas {
    return new Quotas(quotasIn(objects), (namespace) => occupants.usedIn(namespace));
  }

  covers(namespace: string): boolean {
    return this.quotas.has(namespace);
  }

  /** With a sign of -1 it gives the amounts back. */
  charge(pods: Iterable<Pod>, sign: 1 | -1): void {
    if (this.quotas.size === 0) return;
    for (const { namespace, shape } of pods) {
      for (const total of this.covers(namespace) ? [this.usage(namespace), this.usedByAll] : [])
        for (const [resource, amount] of usageOf(shape))
          total.set(resource, (total.get(resource) ?? 0) + sign * amount);
    }
  }

  shortfalls(namespace: string, request: Amounts): Shortfall[] {
    const quota = this.quotas.get(namespace);
    if (!quota) return [];
    return this.named(request)
      .flatMap(([resource, wanted]): Shortfall[] => {
        const max =
          quota.max && (quota.max.get(resource) ?? (isExtended(resource) || isHugePages(resource) ? Infinity : 0));
        const [own, all] = [this.usage(namespace).get(resource) ?? 0, this.usedByAll.get(resource) ?? 0];
        return [
          { quota, resource, wanted, limit: "max", allowed: max ?? Infinity, used: own },
          { quota, resource, wanted, limit: "guarantees", allowed: this.guarantees.get(resource) ?? 0, used: all },
        ];
      })
      .filter(({ used, wanted, allowed }) => used + wanted > allowed);
  }

  isWithinMin(namespace: string, request: Amounts): boolean {
    return this.named(request).every(([resource, wanted]) => wanted <= -this.aboveMin(namespace, resource));
  }

  /** Whether the pod holds something of which its namespace has more than its guarantee. */
  borrows({ namespace, shape }: Pod): boolean {
    return this.covers(namespace) && this.named(usageOf(shape)).some(([name]) => this.aboveMin(namespace, name) > 0);
  }

  /** How many times the request is allowed. */
  copiesOf(namespace: string, request: Amounts): number {
    const endless = new Map(limited(request).map(([resource]) => [resource, Number.MAX_VALUE]));
    const room = this.shortfalls(namespace, endless).map(({ resource, allowed, used }) =>
      Math.floor(Math.max(0, allowed - used) / (request.get(resource) ?? 0)),
    );
    return Math.min(...room);
  }

  /** The work without the surplus members that its quota has no room for; undefined if that leaves too few. */
  allowedOf(work: Work): Work | undefined {
    const { gang, first } = work;
    if (!this.covers(first.namespace)) return work;
    const request = requestOf(work.pending);
    const isOver = (): boolean => this.shortfalls(first.namespace, request).length > 0;
    if (!isOver()) return work;
    const dropped = new Set<Pod>();
    for (const pods of gang ? surplusOf(gang.root) : []) {
      for (const [resource, amount] of requestOf(pods)) request.set(resource, (request.get(resource) ?? 0) - amount);
      for (const pod of pods) dropped.add(pod);
      if (gang && !isOver()) return gangWork({ ...gang, root: without(gang.root, dropped) });
    }
    return undefined;
  }

  /** `subject` is what would need the request, as the start of a sentence. */
  refusal(subject: string, namespace: string, request: Amounts): Refusal {
    const shortfalls = this.shortfalls(namespace, request);
    const first = shortfalls.find(({ limit }) => limit === "max") ?? shortfalls[0];
    if (!first) throw new RangeError(`${subject} is within its quota`);
    const { quota, resource, limit, allowed, used, wanted } = first;
    const show = (amount: number): string => formatQuantity(amount, resource);
    const cause =
      limit === "max"
        ? `its max is ${show(allowed)}, of which ${show(used)} is in use`
        : `it can borrow only unused guarantees, and all quotas' min add up to ${show(allowed)}, of which ${show(used)} is in use`;
    const short = `ElasticQuota ${quota.id} is short by ${show(used + wanted - allowed)}`;
    return { code: "over-quota", message: `${subject} needs ${show(wanted)} ${resource}, and ${short}: ${cause}.` };
  }

  /** Devices count under their class's name only where some quota guarantees them. */
  private named(request: Amounts): [string, number][] {
    return limited(request).filter(
      ([resource]) => !resource.startsWith(CLASS_RESOURCE) || this.guarantees.has(resource),
    );
  }

  private aboveMin(namespace: string, resource: string): number {
    return (this.usage(namespace).get(resource) ?? 0) - (this.quotas.get(namespace)?.min.get(resource) ?? 0);
  }

  private usage(namespace: string): Map<string, number> {
    return getOrCreate(this.used, namespace, () => new Map(this.usedIn(namespace)));
  }
}

export function requestOf(pods: Iterable<Pod>): Map<string, number> {
  const total = new Map<string, number>();
  for (const { shape } of pods) addTo(total, usageOf(shape));
  return total;
}

/** The work without its surplus members. Undefined for a gang that has its minimum already. */
export function minimumOf(work: Work): Work | undefined {
  const { gang } = work;
  const surplus = new Set(gang ? surplusOf(gang.root).flat() : []);
  return gang && surplus.size > 0 ? gangWork({ ...gang, root: without(gang.root, surplus) }) : work;
}

function limited(request: Amounts): [string, number][] {
  return [...request].filter(([resource, amount]) => amount > 0 && resource !== POD_SLOTS);
}
