// Changes to a view that can be taken back. Trying one costs what it touches, where a fork costs the whole cluster.
import { replacementOf } from "../../formats/core/movable.js";
import { type Member, podKind } from "../../formats/core/pod.js";
import { resourceClaimKind } from "../../formats/devices/claim.js";
import { toMember } from "../../formats/members.js";
import { at, groupBy } from "../../model/collections.js";
import type { NumaLayout } from "../../model/node.js";
import type { Pod } from "../../model/pod.js";
import type { Placement } from "../../model/results.js";
import { sharedGpusIn } from "../../model/shared-gpus.js";
import { type Change, put } from "../../state/change.js";
import { referredBy } from "../../state/devices/holdings.js";
import type { ClusterView } from "../../state/view.js";
import { type Charge, chargesOf, kubeletOn, reportWith, zonesOf } from "../../state/zone-use.js";
import { ZoneResidents } from "../room/zone-credit.js";

export class Draft {
  private readonly undoing: Change[] = [];

  constructor(private readonly view: ClusterView) {}

  /** Gives `use` a draft, and takes back all that it has done. */
  static async try<T>(view: ClusterView, use: (draft: Draft) => Promise<T>): Promise<T> {
    const draft = new Draft(view);
    try {
      return await use(draft);
    } finally {
      draft.undo();
    }
  }

  /** Only for changes of objects, of occupants and of the limits of queues, and for the end of holds. */
  apply(changes: Iterable<Change>): void {
    const { view, undoing } = this;
    for (const change of changes) {
      const occupant = change.type === "vacate" ? view.occupants.get(change.key) : undefined;
      const gang = occupant && view.declaredGangs.get(occupant.pod.id);
      if (gang) undoing.push({ type: "gangs", gangs: [gang] });
      if (occupant) undoing.push({ type: "occupy", occupant });
      if (change.type === "queues")
        undoing.push({ type: "queues", records: { overrides: view.queues.records.overrides } });
      if (change.type === "occupy") undoing.push({ type: "vacate", key: change.occupant.key });
      if (change.type === "end-holds") for (const hold of change.holds) undoing.push({ type: "hold", hold });
      if (change.type === "object")
        undoing.push(put(change.kind, change.id, view.objects.all(change.kind).get(change.id)));
      view.apply(change);
    }
  }

  /**
   * The pods end, and give back their zones and devices. A report does not say who is in which zone, so there may be
   * several outcomes. This makes the one of this index, and returns how many there are.
   */
  remove(pods: readonly Pod[], outcome = 0): number {
    const { view } = this;
    let outcomes = 1;
    for (const [node, own] of groupBy(pods, ({ nodeName = "" }) => nodeName)) {
      const [numa, going] = [zonesOf(view, node), new Set(own)];
      const credits = numa ? this.creditsOn(node, numa, going) : [];
      this.apply(view.occupants.on(node).flatMap(({ key, pod }) => (going.has(pod) ? { type: "vacate", key } : [])));
      if (numa) this.report(node, numa, at(credits, outcome % credits.length), 1);
      outcomes = Math.max(outcomes, credits.length);
    }
    for (const pod of pods as readonly Member[]) {
      for (const id of pod.references ? referredBy(pod, pod.references) : []) {
        const claim = view.objects.all(resourceClaimKind).get(id);
        if (claim?.allocation && view.occupants.usersOf(id).length === 0)
          this.apply([put(resourceClaimKind, id, { ...claim, allocation: undefined })]);
      }
    }
    return outcomes;
  }

  /** The pod is promised its place. Returns it as it will run. */
  add(pod: Pod, placement: Placement): Member {
    const { node, numa, devices } = placement;
    const zones = numa && new Map(Object.entries(numa));
    const placed = { ...(pod as Member), nodeName: node, sharedGpus: sharedGpusIn(placement), devices, zones };
    const layout = zonesOf(this.view, node);
    if (layout) this.report(node, layout, chargesOf(this.view, placed), -1);
    this.apply([{ type: "occupy", occupant: { key: `${pod.id} drafted`, pod: placed, node, state: "reserved" } }]);
    return placed;
  }

  undo(): void {
    this.view.applyAll(this.undoing.splice(0).reverse());
  }

  private creditsOn(node: string, numa: NumaLayout, going: ReadonlySet<Pod>): Charge[][] {
    const [pods, kubelet] = [this.view.occupants.podsOn(node), kubeletOn(this.view, node)];
    const resources = [...new Set(numa.zones.flatMap((zone) => zone.resources.map(({ name }) => name)))];
    return new ZoneResidents(numa, pods, resources, kubelet, new Map())
      .creditsFor((pod) => going.has(pod))
      .map((credit) =>
        credit.map((amount, index) => [
          at(numa.zones, Math.floor(index / resources.length)).id,
          at(resources, index % resources.length),
          amount,
        ]),
      );
  }

  /** What is put back is the zones as they were found, with any charges of the ledger, which a new report ends. */
  private report(node: string, numa: NumaLayout, charges: readonly Charge[], sign: 1 | -1): void {
    this.undoing.push(reportWith(node, numa, [], 1));
    this.view.apply(reportWith(node, numa, charges, sign));
  }
}

/** The pending pod that would take a running one's place. */
export function replacementIn(view: ClusterView, pod: Pod): Pod {
  const object = view.objects.all(podKind).get(pod.id);
  if (object?.nodeName === undefined)
    return { ...pod, nodeName: undefined, zones: undefined, sharedGpus: undefined, devices: undefined };
  // Its claims have to be read as they will be once it has gone.
  const draft = new Draft(view);
  if (object.references) draft.remove([pod]);
  const replacement = toMember(replacementOf(object), object.meta, pod.replica, view.context());
  draft.undo();
  return replacement;
}
