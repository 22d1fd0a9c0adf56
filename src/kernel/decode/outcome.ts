// Reads the kernel's answer for one turn.
import { at, getOrCreate, groupBy, sortedBy } from "../../model/collections.js";
import { missingMembers } from "../../model/gang.js";
import type { Zone } from "../../model/node.js";
import { compareQueueOrder, type Pod } from "../../model/pod.js";
import type { Shape } from "../../model/shape.js";
import type { Warnings } from "../../model/warnings.js";
import { Alignment, GangRecord, NONE } from "../codes.js";
import type { GangLayout, Layout, Part } from "../encode/work.js";
import { AllocationReader } from "./devices.js";
import { type GangRefusal, readGangRefusal } from "./gang-refusal.js";
import { readCensus } from "./reasons.js";
import type { GangSummary, Placement, Refusal, Unplaced } from "../../model/results.js";
import type { EncodedCluster } from "../encoded-cluster.js";
import type { TapeReader } from "../tape.js";

export interface Outcome {
  readonly placements: Placement[];
  readonly unplaced: Unplaced[];
  readonly gangs: GangSummary[];
  readonly refusals: GangRefusal[];
  readonly steps: number;
}

export interface Counts {
  /** Pods of one role that one node admits alike. */
  readonly runs: readonly { readonly node: number; readonly count: number }[];
  /** The first, if any pod is refused. */
  readonly refusal: Refusal | undefined;
}

/** A node that the kernel has given to some pods of a role, which it admits alike. */
interface Seats {
  readonly role: Part;
  readonly count: number;
  readonly node: number;
  readonly admission: Admission;
  /** Once they are dealt: `count` of these, from `first` on. */
  pods: readonly Pod[];
  first: number;
}

interface Admission extends Pick<Placement, "numa" | "alignment"> {
  readonly gpus: readonly number[] | undefined;
  /** The zones rest on a guess of how an earlier container was split among zones. */
  readonly guessed: boolean;
}

type Mutable<T> = { -readonly [Key in keyof T]: T[Key] };

const NO_PODS: readonly Pod[] = [];

export class OutcomeReader {
  private readonly allocations: AllocationReader;
  /** By container name and zone id. */
  private readonly singleZones = new Map<string, NonNullable<Placement["numa"]>[]>();

  constructor(
    private readonly encoded: EncodedCluster,
    private readonly warnings: Warnings,
  ) {
    this.allocations = new AllocationReader(encoded);
  }

  read(answer: TapeReader, layout: Layout): Outcome {
    this.allocations.nextTurn();
    if (layout.kind === "gang") return this.readGang(answer, layout);
    const outcome: Outcome = { placements: [], unplaced: [], gangs: [], refusals: [], steps: 0 };
    const { first, pending } = layout.work;
    if (layout.kind === "blocked") {
      const { gang, block } = layout;
      const message = `${gang.id === first.id ? "Pod" : "Gang"} ${gang.id} is not tried: ${block.message}.`;
      for (const pod of pending) outcome.unplaced.push(unplacedPod(pod, gang.id, { code: block.code, message }));
      const running = gang.root.members.filter((pod) => pod.nodeName !== undefined).length;
      if (gang.id !== first.id)
        outcome.gangs.push({ gang: gang.id, running, placed: 0, unplaced: pending.length, domains: [] });
      return outcome;
    }
    const node = answer.next();
    if (node === NONE) {
      outcome.unplaced.push(
        unplacedPod(first, undefined, { code: "cannot-fit", ...readCensus(answer, first.shape, this.encoded) }),
      );
      return outcome;
    }
    const admission = this.readAdmission(answer, first, node);
    if (first.shape.claims?.list.length) this.allocations.read(answer);
    const placement = this.placement(first, at(this.encoded.nodes, node).name, undefined, admission);
    outcome.placements.push(first.shape.claims ? this.withDevices(placement, first, node) : placement);
    return outcome;
  }

  /** The same answer without the pods' names. */
  readCounts(answer: TapeReader, layout: Layout): Counts {
    if (layout.kind !== "gang") {
      const {
        placements,
        unplaced: [refused],
      } = this.read(answer, layout);
      const runs = placements.map(({ node }) => ({ node: this.encoded.indexOf(node) ?? 0, count: 1 }));
      const { code = "cannot-fit", message = "", causes } = refused ?? {};
      return { runs, refusal: refused && { code, message, ...(causes && { causes }) } };
    }
    this.allocations.nextTurn();
    const { all, refusals } = this.readRecords(answer, layout);
    return { runs: all, refusal: refusals[0]?.refusal };
  }

  private readRecords(
    answer: TapeReader,
    layout: GangLayout,
  ): { all: Seats[]; refusals: GangRefusal[]; score: number; steps: number } {
    const all: Seats[] = [];
    const refusals: GangRefusal[] = [];
    for (let record: GangRecord = answer.next(); record !== GangRecord.End; record = answer.next()) {
      if (record === GangRecord.Refusal) {
        refusals.push(readGangRefusal(answer, layout, this.encoded));
      } else if (record === GangRecord.Devices) {
        this.allocations.read(answer);
      } else {
        const count = answer.integer();
        const role = at(layout.parts, answer.integer());
        const node = answer.integer();
        all.push({
          role,
          count,
          node,
          admission: this.readAdmission(answer, at(role.pods, 0), node),
          pods: NO_PODS,
          first: 0,
        });
      }
    }
    return { all, refusals, score: answer.next(), steps: answer.next() };
  }

  private readGang(answer: TapeReader, layout: GangLayout): Outcome {
    const { all, refusals, score, steps } = this.readRecords(answer, layout);
    const refused = new Map(refusals.map(({ subject, refusal }) => [subject, refusal]));
    const seatsByRole = groupBy(all, (seats) => seats.role);
    const unplaced = layout.parts.flatMap((role) => {
      const waiting = deal(role, seatsByRole.get(role) ?? [], layout);
      const refusal = waiting.length > 0 ? refusalOf(role, refused) : undefined;
      return refusal ? waiting.map((pod) => unplacedPod(pod, role.gang, refusal)) : [];
    });
    const placements: Placement[] = [];
    for (const { pods, first, count, node, role, admission } of all) {
      const { name } = at(this.encoded.nodes, node);
      for (let rank = first; rank < first + count; rank++) {
        const pod = pods[rank];
        const placement = pod && this.placement(pod, name, role.gang, admission);
        if (placement) placements.push(pod.shape.claims ? this.withDevices(placement, pod, node) : placement);
      }
    }
    return { placements, unplaced, gangs: summarise(layout, seatsByRole, score), refusals, steps };
  }

  private withDevices(placement: Placement, pod: Pod, node: number): Placement {
    const devices = this.allocations.takeFor(pod, node);
    if (devices) (placement as Mutable<Placement>).devices = devices;
    return placement;
  }

  private readAdmission(answer: TapeReader, { shape }: Pod, node: number): Admission {
    const gpus =
      shape.gpuShare && Array.from({ length: shape.gpuShare.gpus }, () => answer.integer()).sort((a, b) => a - b);
    const code: Alignment = answer.next();
    if (code === Alignment.NotNeeded) return { gpus, numa: undefined, alignment: undefined, guessed: false };
    const layout = at(this.encoded.nodes, node).numa;
    const guessed = answer.next() !== 0 && layout?.policy !== "none";
    const numa = this.readZones(answer, shape, layout?.zones ?? []);
    const alignment = code === Alignment.Aligned ? "aligned" : "admitted";
    return { gpus, numa, alignment, guessed };
  }

  private readZones(answer: TapeReader, { containers }: Shape, zones: readonly Zone[]): Placement["numa"] {
    const only = containers.length === 1 ? containers[0] : undefined;
    const index = only && answer.singleZone();
    const single = index === undefined ? undefined : zones[index];
    if (only && single) {
      // Most pods are one container in one zone, and a large gang spends much of its time on making these.
      const byZone = getOrCreate(this.singleZones, only.name, () => []);
      return (byZone[single.id] ??= Object.freeze({ [only.name]: Object.freeze([single.id]) }));
    }
    let numa: Placement["numa"];
    for (const { name } of containers) {
      const ids = answer.mask().map((index) => at(zones, index).id);
      if (ids.length > 0) numa = { ...numa, [name]: ids };
    }
    return numa;
  }

  private placement({ id }: Pod, node: string, gang: string | undefined, admission: Admission): Placement {
    const { gpus, numa, alignment, guessed } = admission;
    if (guessed) {
      this.warnings.add(
        "An earlier container spans zones in a way that its kubelet decides, so the zones are an estimate for",
        id,
      );
    }
    const isMember = gang !== undefined && gang !== id;
    // One literal is several times quicker to make than an object that grows.
    if (isMember && numa && alignment && !gpus) return { pod: id, node, gang, numa, alignment };
    const placement: Mutable<Placement> = { pod: id, node };
    if (isMember) placement.gang = gang;
    if (gpus) placement.sharedGpu = at(gpus, 0);
    if (gpus && gpus.length > 1) placement.sharedGpus = gpus;
    if (numa) placement.numa = numa;
    if (alignment) placement.alignment = alignment;
    return placement;
  }
}

export function unplacedPod({ id }: Pod, gang: string | undefined, { code, message, causes }: Refusal): Unplaced {
  return {
    pod: id,
    ...(gang === undefined || gang === id ? {} : { gang }),
    code,
    message,
    ...(causes ? { causes } : {}),
  };
}

/** The role's first pods in queue order get its seats, with neighbouring ranks on neighbouring nodes. Returns the rest. */
function deal({ pods, rounded }: Part, all: readonly Seats[], { hierarchy }: GangLayout): readonly Pod[] {
  const count = countOf(all);
  if (count === 0) return pods;
  // Unlike pods have each been admitted as they are, in this order.
  if (rounded) {
    all.forEach((seats, first) => Object.assign(seats, { pods, first }));
    return pods.slice(count);
  }
  const waiting = count < pods.length ? pods.toSorted(compareQueueOrder).slice(count) : [];
  const skipped = new Set(waiting);
  const seated = waiting.length > 0 ? pods.filter((pod) => !skipped.has(pod)) : pods;
  let rank = 0;
  for (const seats of sortedBy(all, ({ node }) => hierarchy.places[node] ?? 0)) {
    seats.pods = seated;
    seats.first = rank;
    rank += seats.count;
  }
  return waiting;
}

function countOf(all: readonly Seats[]): number {
  return all.reduce((sum, { count }) => sum + count, 0);
}

/** A role that no refusal covers is in an optional group that lacks members. */
function refusalOf(role: Part, refused: ReadonlyMap<Part, Refusal>): Refusal {
  for (let part: Part | undefined = role; part; part = part.parent) {
    const refusal = refused.get(part);
    if (refusal) return refusal;
  }
  for (let part: Part | undefined = role; part; part = part.parent) {
    const lack = missingMembers(part.group);
    if (lack !== undefined) return { code: "incomplete", message: `Part of gang ${role.gang} is not tried: ${lack}.` };
  }
  throw new Error(`the kernel neither placed nor refused a pod of gang ${role.gang}`);
}

function summarise(
  { parts, hierarchy, work }: GangLayout,
  seatsByRole: ReadonlyMap<Part, readonly Seats[]>,
  score: number,
): GangSummary[] {
  return [...groupBy(parts, (part) => part.gang)].flatMap(([gang, own]) => {
    const nodes: number[] = [];
    let [running, placed, pending] = [0, 0, 0];
    for (const part of own) {
      const seats = seatsByRole.get(part) ?? [];
      for (const node of part.anchors) nodes.push(node);
      for (const { node } of seats) nodes.push(node);
      running += part.anchors.length;
      placed += countOf(seats);
      pending += part.pods.length;
    }
    if (pending === 0 || (gang === work.first.id && pending === 1)) return [];
    const domains = nodes.length > 0 ? hierarchy.namesAround(nodes) : [];
    // Rounded down, so that only a plan that meets the bound reads 1.
    return {
      gang,
      running,
      placed,
      unplaced: pending - placed,
      ...(placed > 0 ? { score: Math.floor(score * 1000) / 1000 } : {}),
      domains,
    };
  });
}
