// What evicting some pods frees in each zone. A report says how much of a zone is in use, but not by whom.
import { at, getOrCreate, groupBy } from "../../model/collections.js";
import { lessLeftovers } from "../../model/leftovers.js";
import type { NumaLayout } from "../../model/node.js";
import type { Pod } from "../../model/pod.js";
import { isMemoryType } from "../../model/quantity.js";
import { type Container, pinnedAmount } from "../../model/shape.js";
import { entryOf, isPinned } from "../../model/pinning.js";
import type { KubeletSettings } from "../../model/settings.js";

/** By zone and then by resource, flat. */
export type Credit = readonly number[];

/** Containers, or under pod scope pods, that pin the same amounts and so could stand in for each other. */
interface Kind {
  readonly pins: readonly number[];
  /** Where its placement annotation puts it. */
  readonly zone: number | undefined;
  /** One entry for each such container. */
  readonly pods: readonly Pod[];
}

/** By kind and zone: how many are there. */
type Assignment = readonly (readonly number[])[];

/** Nodes whose zones are filled alike share one. */
export interface Matching {
  /** Every one that matches the report; none if they are too many, or pods may straddle zones. */
  readonly assignments: readonly Assignment[];
  /** By how many of each kind leave. */
  readonly credits: Map<string, readonly Credit[]>;
}

const MAX_STEPS = 20_000;
const MAX_OUTCOMES = 64;

export class ZoneResidents {
  private readonly zones: number;
  private readonly used: readonly number[];
  private readonly kinds: readonly Kind[];
  private readonly matching: Matching;

  constructor(
    private readonly numa: NumaLayout,
    private readonly pods: readonly Pod[],
    private readonly resources: readonly string[],
    private readonly kubelet: KubeletSettings,
    matchings: Map<string, Matching>,
  ) {
    this.zones = numa.zones.length;
    this.used = numa.zones.flatMap((zone) =>
      resources.map((resource) => {
        const entry = zone.resources.find(({ name }) => name === resource);
        return entry && isPinned(numa, resource, kubelet) ? entry.allocatable - entry.available : 0;
      }),
    );
    const matchingNow = (): Matching => {
      const kinds = this.kinds.map(({ zone, pins, pods }) => `${pods.length} ${zone} ${pins.join()}`);
      return getOrCreate(matchings, `${numa.policy};${this.used.join()};${kinds.join(";")}`, () => ({
        assignments: this.isAligning ? this.match() : [],
        credits: new Map(),
      }));
    };
    this.kinds = this.kindsOf(pods, true);
    this.matching = matchingNow();
    // An annotation that the report contradicts is not believed.
    if (this.matching.assignments.length > 0 || this.kinds.every(({ zone }) => zone === undefined)) return;
    this.kinds = this.kindsOf(pods, false);
    this.matching = matchingNow();
  }

  /** One credit for each way in which the pods may lie. */
  creditsFor(goes: (pod: Pod) => boolean): readonly Credit[] {
    const leaving = this.kinds.map(({ pods }) => pods.filter(goes).length);
    return getOrCreate(this.matching.credits, leaving.join(), () => this.creditsOf(leaving));
  }

  /** As `creditsFor`, with what the pods' init containers have left over, which a kernel counts and a report does not. */
  creditsWithLeftoversFor(goes: (pod: Pod) => boolean): readonly Credit[] {
    const { numa, pods, kubelet, resources } = this;
    const before = lessLeftovers(numa, pods, kubelet);
    if (before === numa) return this.creditsFor(goes);
    const freeIn = ({ zones }: NumaLayout): number[] =>
      zones.flatMap((zone) => resources.map((resource) => entryOf(zone, resource)?.available ?? 0));
    const staying = pods.filter((pod) => !goes(pod));
    const [was, is] = [freeIn(before), freeIn(lessLeftovers(numa, staying, kubelet))];
    return this.creditsFor(goes).map((credit) =>
      credit.map((amount, index) => amount + at(is, index) - at(was, index)),
    );
  }

  /** By pod: the index of its zone, in one way that they may lie. Undefined if no way is known. */
  likelyZones(): Map<Pod, number> | undefined {
    const [assignment] = this.matching.assignments;
    const zones = new Map<Pod, number>();
    assignment?.forEach((counts, kind) => {
      const places = counts.flatMap((count, zone) => new Array<number>(count).fill(zone));
      at(this.kinds, kind).pods.forEach((pod, index) => zones.set(pod, at(places, index)));
    });
    return assignment && zones;
  }

  private creditsOf(leaving: readonly number[]): readonly Credit[] {
    const certain = this.certainCredit(leaving);
    const credits = new Map<string, Credit>();
    for (const assignment of this.matching.assignments) {
      for (const credit of this.creditsUnder(assignment, leaving)) {
        const raised = credit.map((amount, index) => Math.max(amount, at(certain, index)));
        if (credits.set(raised.join(), raised).size > MAX_OUTCOMES) return [certain];
      }
    }
    return credits.size > 0 ? [...credits.values()] : [this.isAligning ? certain : this.spread(certain, leaving)];
  }

  private get isAligning(): boolean {
    return this.numa.policy === "single-numa-node" || this.numa.policy === "restricted";
  }

  private kindsOf(pods: readonly Pod[], trustsAnnotations: boolean): Kind[] {
    const pinned = this.resources.map((resource) => isPinned(this.numa, resource, this.kubelet));
    const units = [...groupBy(pods, ({ shape }) => shape)].flatMap(([shape, alike]) => {
      const running = shape.containers.filter(({ kind }) => kind !== "init");
      const sum = (containers: readonly Container[], resource: string): number =>
        containers.reduce((total, container) => total + (pinnedAmount(shape, container, resource) ?? 0), 0);
      return (this.numa.scope === "pod" ? [running] : running.map((container) => [container])).flatMap((containers) => {
        const pins = this.resources.map((resource, index) => (pinned[index] ? sum(containers, resource) : 0));
        const key = pins.join();
        return (pins.some((amount) => amount > 0) ? alike : []).map((pod) => {
          const [id, wider] = (trustsAnnotations && pod.zones?.get(at(containers, 0).name)) || [];
          const zone = wider === undefined ? this.numa.zones.findIndex((other) => other.id === id) : -1;
          return { pod, pins, key, zone: zone < 0 ? undefined : zone };
        });
      });
    });
    return [...groupBy(units, ({ key, zone }) => `${zone} ${key}`).values()].map((alike) => ({
      ...at(alike, 0),
      pods: alike.map(({ pod }) => pod),
    }));
  }

  /** Pods that the input lacks may explain part of what is in use, so it is enough for these to fit within that. */
  private match(): Assignment[] {
    const [unexplained, counts] = [[...this.used], this.kinds.map(() => new Array<number>(this.zones).fill(0))];
    const found: Assignment[] = [];
    let steps = 0;
    const seat = (kind: number, zone: number, left: number): void => {
      const own = this.kinds[kind];
      if (!own) return void found.push(counts.map((row) => [...row]));
      if (left === 0) return seat(kind + 1, 0, this.kinds[kind + 1]?.pods.length ?? 0);
      if (zone === this.zones || ++steps > MAX_STEPS) return;
      const row = at(counts, kind);
      let count = 0;
      seat(kind, zone + 1, left);
      while (count < left && (own.zone ?? zone) === zone && this.holds(unexplained, zone, own.pins)) {
        this.add(unexplained, zone, own.pins, -1);
        row[zone] = ++count;
        seat(kind, zone + 1, left - count);
      }
      this.add(unexplained, zone, own.pins, count);
      row[zone] = 0;
    };
    seat(0, 0, this.kinds[0]?.pods.length ?? 0);
    return steps > MAX_STEPS ? [] : found;
  }

  private *creditsUnder(assignment: Assignment, leaving: readonly number[]): Generator<Credit, void, void> {
    const credit = this.used.map(() => 0);
    const choose = function* (
      this: ZoneResidents,
      kind: number,
      zone: number,
      left: number,
    ): Generator<Credit, void, void> {
      if (kind === this.kinds.length) return yield credit;
      if (left === 0) return yield* choose.call(this, kind + 1, 0, leaving[kind + 1] ?? 0);
      for (let count = Math.min(left, at(assignment, kind)[zone] ?? -1); count >= 0; count--) {
        this.add(credit, zone, at(this.kinds, kind).pins, count);
        yield* choose.call(this, kind, zone + 1, left - count);
        this.add(credit, zone, at(this.kinds, kind).pins, -count);
      }
    };
    yield* choose.call(this, 0, 0, leaving[0] ?? 0);
  }

  /** What a zone gets back even if every pod that stays is in it. When none stays, that is everything. */
  private certainCredit(leaving: readonly number[]): Credit {
    if (leaving.every((count) => count === 0)) return this.used.map(() => 0);
    const staying = this.totalOf(this.kinds.map(({ pods }, kind) => pods.length - at(leaving, kind)));
    return this.used.map((amount, index) => Math.max(0, amount - at(staying, index % this.resources.length)));
  }

  /** Where nothing has to be aligned, only the sum of CPUs and devices matters, so the rest goes to any zone. */
  private spread(certain: Credit, leaving: readonly number[]): Credit {
    const [credit, owed, width] = [[...certain], this.totalOf(leaving), this.resources.length];
    certain.forEach((amount, index) => (owed[index % width] = at(owed, index % width) - amount));
    return credit.map((amount, index) => {
      if (isMemoryType(at(this.resources, index % width))) return amount;
      const more = Math.max(0, Math.min(at(owed, index % width), at(this.used, index) - amount));
      owed[index % width] = at(owed, index % width) - more;
      return amount + more;
    });
  }

  private totalOf(counts: readonly number[]): number[] {
    const total = this.resources.map(() => 0);
    this.kinds.forEach(({ pins }, kind) => this.add(total, 0, pins, at(counts, kind)));
    return total;
  }

  private holds(amounts: readonly number[], zone: number, pins: readonly number[]): boolean {
    return pins.every((pin, resource) => pin <= at(amounts, zone * pins.length + resource));
  }

  private add(amounts: number[], zone: number, pins: readonly number[], times: number): void {
    pins.forEach((pin, resource) => {
      const index = zone * pins.length + resource;
      amounts[index] = at(amounts, index) + times * pin;
    });
  }
}
