// Reads the kernel's answer for one turn.
import { at, getOrCreate, groupBy } from "../model/collections.js";
import { missingMembers } from "../model/gang.js";
import { compareQueueOrder, type Pod } from "../model/pod.js";
import type { Warnings } from "../model/warnings.js";
import { Alignment, GangRecord, NONE } from "./codes.js";
import type { GangLayout, Layout, Part } from "./encode/work.js";
import { type GangRefusal, readGangRefusal } from "./gang-refusal.js";
import { readCensus } from "./reasons.js";
import type { GangSummary, Placement, Refusal, Unplaced } from "./results.js";
import type { Scene } from "./scene.js";
import type { TapeReader } from "./tape.js";

export interface Outcome {
  readonly placements: Placement[];
  readonly unplaced: Unplaced[];
  readonly gangs: GangSummary[];
  readonly refusals: GangRefusal[];
  readonly steps: number;
}

/** A node that the kernel has given to some pod of a role. */
interface Seat {
  readonly role: Part;
  readonly node: number;
  readonly admission: Admission;
  pod: Pod | undefined;
}

interface Admission {
  readonly alignment: Alignment;
  readonly guessed: boolean;
  readonly device?: number | undefined;
  /** By container: indexes into the node's zones. */
  readonly masks: readonly (readonly number[])[];
}

const UNALIGNED: Admission = { alignment: Alignment.NotNeeded, guessed: false, masks: [] };

export class OutcomeReader {
  /** By container name and zone id. */
  private readonly singleZones = new Map<string, NonNullable<Placement["numa"]>[]>();

  constructor(
    private readonly answer: TapeReader,
    private readonly scene: Scene,
    private readonly warnings: Warnings,
  ) {}

  read(layout: Layout): Outcome {
    if (layout.kind === "gang") return this.readGang(layout);
    const outcome: Outcome = { placements: [], unplaced: [], gangs: [], refusals: [], steps: 0 };
    const { first, pending } = layout.work;
    if (layout.kind === "held") {
      const { gang, hold } = layout;
      const message = `${gang.id === first.id ? "Pod" : "Gang"} ${gang.id} is not tried: ${hold.message}.`;
      for (const pod of pending) outcome.unplaced.push(unplacedPod(pod, gang.id, { code: hold.code, message }));
      const running = gang.root.members.filter((pod) => pod.nodeName !== undefined).length;
      if (gang.id !== first.id)
        outcome.gangs.push({ gang: gang.id, running, placed: 0, unplaced: pending.length, domains: [] });
      return outcome;
    }
    const node = this.answer.next();
    if (node !== NONE) outcome.placements.push(this.placement(first, node, undefined, this.readAdmission(first)));
    else
      outcome.unplaced.push(
        unplacedPod(first, undefined, { code: "cannot-fit", ...readCensus(this.answer, first.shape, this.scene) }),
      );
    return outcome;
  }

  private readGang(layout: GangLayout): Outcome {
    const { answer } = this;
    const seats: Seat[] = [];
    const refusals: GangRefusal[] = [];
    for (let record: GangRecord = answer.next(); record !== GangRecord.End; record = answer.next()) {
      if (record === GangRecord.Refusal) {
        refusals.push(readGangRefusal(answer, layout, this.scene));
      } else {
        const role = at(layout.parts, answer.next());
        seats.push({ role, node: answer.next(), admission: this.readAdmission(at(role.pods, 0)), pod: undefined });
      }
    }
    const [score, steps] = [answer.next(), answer.next()];

    const refused = new Map(refusals.map(({ subject, refusal }) => [subject, refusal]));
    const seatsByRole = groupBy(seats, (seat) => seat.role);
    const unplaced = layout.parts.flatMap((role) => {
      const waiting = deal(role, seatsByRole.get(role) ?? [], layout);
      const refusal = waiting.length > 0 ? refusalOf(role, refused) : undefined;
      return refusal ? waiting.map((pod) => unplacedPod(pod, role.gang, refusal)) : [];
    });
    const placements: Placement[] = [];
    for (const { pod, node, role, admission } of seats)
      if (pod) placements.push(this.placement(pod, node, role.gang, admission));
    return { placements, unplaced, gangs: summarise(layout, seatsByRole, score), refusals, steps };
  }

  private readAdmission({ shape }: Pod): Admission {
    const device = shape.gpuShare ? this.answer.next() : undefined;
    const alignment: Alignment = this.answer.next();
    if (alignment === Alignment.NotNeeded) return device === undefined ? UNALIGNED : { ...UNALIGNED, device };
    return {
      device,
      alignment,
      guessed: this.answer.next() !== 0,
      masks: shape.containers.map(() => this.answer.mask()),
    };
  }

  private placement(
    pod: Pod,
    index: number,
    gang: string | undefined,
    { alignment, guessed, masks, device }: Admission,
  ): Placement {
    const { name, numa } = at(this.scene.nodes, index);
    const placement: { -readonly [Key in keyof Placement]: Placement[Key] } = { pod: pod.id, node: name };
    if (gang !== undefined && gang !== pod.id) placement.gang = gang;
    if (device !== undefined) placement.sharedGpu = device;
    if (!numa || alignment === Alignment.NotNeeded) return placement;
    const [first] = pod.shape.containers;
    const zone = masks.length === 1 && masks[0]?.length === 1 ? at(numa.zones, at(masks[0], 0)).id : undefined;
    if (first && zone !== undefined) {
      // Most pods are one container in one zone, and a large gang spends much of its time on making these.
      const byZone = getOrCreate(this.singleZones, first.name, () => []);
      placement.numa = byZone[zone] ??= Object.freeze({ [first.name]: Object.freeze([zone]) });
    } else {
      pod.shape.containers.forEach(({ name }, i) => {
        const ids = at(masks, i).map((own) => at(numa.zones, own).id);
        if (ids.length > 0) placement.numa = { ...placement.numa, [name]: ids };
      });
    }
    placement.alignment = alignment === Alignment.Aligned ? "aligned" : "admitted";
    if (guessed && numa.policy !== "none") {
      this.warnings.add(
        "An earlier container spans zones in a way that its kubelet decides, so the zones are an estimate for",
        pod.id,
      );
    }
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
function deal({ pods }: Part, seats: readonly Seat[], { hierarchy }: GangLayout): readonly Pod[] {
  if (seats.length === 0) return pods;
  const waiting = seats.length < pods.length ? pods.toSorted(compareQueueOrder).slice(seats.length) : [];
  const skipped = new Set(waiting);
  const seated = waiting.length > 0 ? pods.filter((pod) => !skipped.has(pod)) : pods;
  const { places } = hierarchy;
  seats.toSorted((a, b) => at(places, a.node) - at(places, b.node)).forEach((seat, rank) => (seat.pod = seated[rank]));
  return waiting;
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
  seatsByRole: ReadonlyMap<Part, readonly Seat[]>,
  score: number,
): GangSummary[] {
  return [...groupBy(parts, (part) => part.gang)].flatMap(([gang, own]) => {
    const nodes = new Set<number>();
    let [running, placed, pending] = [0, 0, 0];
    for (const part of own) {
      const seats = seatsByRole.get(part) ?? [];
      for (const node of part.anchors) nodes.add(node);
      for (const { node } of seats) nodes.add(node);
      running += part.anchors.length;
      placed += seats.length;
      pending += part.pods.length;
    }
    if (pending === 0 || (gang === work.first.id && pending === 1)) return [];
    const ordered = [...nodes].sort((a, b) => at(hierarchy.places, a) - at(hierarchy.places, b));
    const domains = Array.from({ length: nodes.size > 0 ? hierarchy.hostLevel : 0 }, (_, index) => ({
      level: hierarchy.keyOf(index + 1),
      names: [...new Set(ordered.map((node) => hierarchy.domainOf(node, index + 1)))].map((domain) =>
        hierarchy.nameOf(domain),
      ),
    }));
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
