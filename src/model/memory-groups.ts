// A report does not show which zones the memory manager has joined. But each group's memory in use is the sum of some
// running containers' requests, which few divisions of the zones allow.
import { at } from "./collections.js";
import type { Resident } from "./leftovers.js";
import type { NumaLayout } from "./node.js";
import { entryOf, isListed } from "./pinning.js";
import { isMemoryType } from "./quantity.js";
import { type Container, containerTotal, pinnedAmount, type Shape } from "./shape.js";

/** The indexes of some zones, ascending. */
type Group = readonly number[];
/** By memory type. */
type Sizes = readonly number[];

/** What the kubelet gave one set of zones: a container, or under pod scope a pod. */
interface Unit {
  readonly held: Sizes;
  /** What its zones had to hold while its init containers ran. */
  readonly peak: Sizes;
  /** The fewest zones that have its CPUs and devices. Under best-effort its memory gets as many, if they are unused. */
  readonly width: number;
  /** Where its placement annotation puts it. */
  readonly group: Group | undefined;
}

/** Six zones can be divided in 203 ways. */
const MAX_ZONES = 6;
const MAX_STEPS = 5000;

/** By zone: the zones that it forms a group with, or none if it holds no pinned memory. */
export function memoryGroups(numa: NumaLayout, pods: readonly Resident[]): Group[] {
  const { policy, zones } = numa;
  const inUse = zones.map(({ resources }) =>
    resources.some(({ name, available, allocatable }) => available < allocatable && isMemoryType(name)),
  );
  const mayJoin = policy !== "single-numa-node" && zones.length > 1 && inUse.includes(true);
  const joined = mayJoin ? new Division(numa, pods, inUse).joined() : [];
  return inUse.map((isUsed, index) => joined.find((group) => group.includes(index)) ?? (isUsed ? [index] : []));
}

class Division {
  private readonly types: readonly string[];
  private readonly sizes: readonly Sizes[];
  private readonly used: readonly Sizes[];
  private readonly units: readonly Unit[];
  private steps = 0;

  constructor(
    private readonly numa: NumaLayout,
    pods: readonly Resident[],
    private readonly inUse: readonly boolean[],
  ) {
    this.types = [...new Set(numa.zones.flatMap(({ resources }) => resources.map(({ name }) => name)))].filter(
      isMemoryType,
    );
    const entries = numa.zones.map((zone) => this.types.map((type) => entryOf(zone, type)));
    this.sizes = entries.map((own) => own.map((entry) => entry?.allocatable ?? 0));
    this.used = entries.map((own) => own.map((entry) => (entry ? entry.allocatable - entry.available : 0)));
    // Large units have the fewest places, and alike ones have to be neighbours for the search to skip their swaps.
    this.units = pods.flatMap((pod) => this.unitsOf(pod)).sort((a, b) => compareSizes(b.held, a.held));
  }

  /** The groups of several zones. */
  joined(): Group[] {
    const { units, sizes, used, inUse } = this;
    const isTooWide = units.some(({ peak }) => !sizes.some((size) => isWithin(peak, size)));
    const isNamedWide = units.some(({ group }) => (group?.length ?? 0) > 1);
    if (!isTooWide && !isNamedWide && inUse.indexOf(true) === inUse.lastIndexOf(true)) return [];
    const isAccountedFor = compareSizes(this.sum(units.map(({ held }) => held)), this.sum(used)) === 0;
    const found = isAccountedFor && sizes.length <= MAX_ZONES ? this.search() : undefined;
    // The input may lack pods, or the report may lag.
    return found ?? (isTooWide ? [inUse.flatMap((isUsed, index) => (isUsed ? index : []))] : []);
  }

  private search(): Group[] | undefined {
    const isAnnotated = this.units.some(({ group }) => group);
    // An annotation that the report contradicts is not believed.
    for (const trustsAnnotations of isAnnotated ? [true, false] : [false]) {
      const alone = this.sizes.map((_, index) => [index]);
      if (this.explains(alone, trustsAnnotations)) return [];
      if (this.steps > MAX_STEPS) return undefined;
      const ranked = divisionsOf(this.sizes.length)
        .map((groups) => ({ groups, oddness: groups.reduce((sum, group) => sum + this.oddnessOf(group), 0) }))
        .sort((a, b) => a.oddness - b.oddness);
      for (const heedsWidths of this.units.some(({ width }) => width > 1) ? [true, false] : [false]) {
        const best = ranked.slice(1).find(({ groups }) => this.explains(groups, trustsAnnotations, heedsWidths));
        if (best) return best.groups.filter(({ length }) => length > 1);
      }
    }
    return undefined;
  }

  /** The kubelet joins few zones, and drains them in order, so a zone is seldom used before those below it are full. */
  private oddnessOf(group: Group): number {
    const isSkipped = (zone: number, place: number): boolean =>
      this.types.some(
        (_, type) =>
          at(at(this.used, zone), type) < at(at(this.sizes, zone), type) &&
          group.slice(place + 1).some((later) => at(at(this.used, later), type) > 0),
      );
    const idle = group.length > 1 ? group.filter((zone) => !this.inUse[zone]) : [];
    return group.length - 1 + 2 * group.filter(isSkipped).length + idle.length / 2;
  }

  /** Whether the units can be dealt out so that each group has just what the report shows in use there. */
  private explains(groups: readonly Group[], trustsAnnotations: boolean, heedsWidths = false): boolean {
    const [sizes, rest] = [this.sizes, this.used].map((amounts) =>
      groups.map((group) => this.sum(group.map((zone) => at(amounts, zone)))),
    ) as [number[][], number[][]];
    if (groups.some((group) => group.length > 1 && !group.some((zone) => this.inUse[zone]))) return false;
    const deal = (index: number, previous: number): boolean => {
      const [unit, before] = [this.units[index], this.units[index - 1]];
      if (!unit || ++this.steps > MAX_STEPS) return !unit;
      const named = trustsAnnotations ? unit.group?.join() : undefined;
      for (let to = before && isAlike(before, unit) ? previous : 0; to < groups.length; to++) {
        const left = at(rest, to);
        if (!isWithin(unit.held, left) || !isWithin(unit.peak, at(sizes, to))) continue;
        if (heedsWidths && at(groups, to).length < unit.width) continue;
        if (named !== undefined && named !== at(groups, to).join()) continue;
        rest[to] = left.map((amount, type) => amount - at(unit.held, type));
        if (deal(index + 1, to)) return true;
        rest[to] = left;
      }
      return false;
    };
    return deal(0, 0);
  }

  private unitsOf({ shape, zones }: Resident): Unit[] {
    if (!shape.exclusive) return [];
    // An init container's memory is freed when it ends, and its group with it.
    const running = shape.containers.filter(({ kind }) => kind !== "init");
    const isWhole = this.numa.scope === "pod" && this.numa.policy !== "none";
    return (isWhole ? [running] : running.map((container) => [container])).map((containers) => {
      const held = this.sum(containers.map(({ requests }) => this.types.map((type) => requests.get(type) ?? 0)));
      const ids = zones?.get(containers[0]?.name ?? "");
      const group = ids?.map((id) => this.numa.zones.findIndex((zone) => zone.id === id));
      const width = this.widthOf(shape, isWhole ? shape.containers : containers);
      return { held, peak: isWhole ? this.peakOf(shape) : held, width, group };
    });
  }

  private widthOf(shape: Shape, containers: readonly Container[]): number {
    const pinsOf = (container: Container): Container => ({
      ...container,
      requests: new Map(
        [...container.requests.keys()].map((name) => [name, pinnedAmount(shape, container, name) ?? 0]),
      ),
    });
    let width = 1;
    for (const [name, amount] of this.numa.policy === "best-effort" ? containerTotal(containers.map(pinsOf)) : []) {
      if (isMemoryType(name) || !isListed(this.numa, name)) continue;
      const sizes = this.numa.zones.map((zone) => entryOf(zone, name)?.allocatable ?? 0).sort((a, b) => b - a);
      let owed = amount;
      width = Math.max(width, 1 + sizes.findIndex((size) => (owed -= size) <= 0));
    }
    return width;
  }

  /** A pod's hint leaves out the memory types that no app container asks for. */
  private peakOf({ containers }: Shape): Sizes {
    const total = containerTotal(containers);
    const asks = (type: string) => (container: Container) => container.kind === "app" && container.requests.has(type);
    return this.types.map((type) => (containers.some(asks(type)) ? (total.get(type) ?? 0) : 0));
  }

  private sum(rows: readonly Sizes[]): number[] {
    return this.types.map((_, type) => rows.reduce((total, row) => total + at(row, type), 0));
  }
}

/** Every division of the zones into groups. */
function divisionsOf(zones: number): Group[][] {
  if (zones === 0) return [[]];
  return divisionsOf(zones - 1).flatMap((groups) => [
    [...groups, [zones - 1]],
    ...groups.map((group, index) => groups.with(index, [...group, zones - 1])),
  ]);
}

function isAlike(a: Unit, b: Unit): boolean {
  return (
    a.width === b.width &&
    compareSizes(a.held, b.held) === 0 &&
    compareSizes(a.peak, b.peak) === 0 &&
    a.group?.join() === b.group?.join()
  );
}

function isWithin(amounts: Sizes, limits: Sizes): boolean {
  return amounts.every((amount, type) => amount <= at(limits, type));
}

function compareSizes(a: Sizes, b: Sizes): number {
  return a.reduce((order, amount, type) => order || amount - at(b, type), 0);
}
