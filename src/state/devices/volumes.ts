// The volumes that a claim could still be bound to, and those that are attached to nodes.
import type { Store } from "../../formats/kind.js";
import { type Attachment, attachmentKind, type Volume, volumeKind } from "../../formats/storage/kinds.js";
import type { Device } from "../../model/claims.js";
import { addToSet, compareText, deleteFromSet } from "../../model/collections.js";
import { meetsAny } from "../../model/node-refusal.js";
import { HOSTNAME, type Node } from "../../model/node.js";
import { labelOf } from "../../model/selector.js";

export interface FreeVolume extends Device {
  readonly volume: Volume;
}

/** Stands for the volumes that more than one node may reach. No label has such a value. */
export const ANY_HOST = " ";
const NO_SIZES = new Map<string, number>();

export class Volumes {
  private readonly free = new Map<string, FreeVolume>();
  private readonly byHost = new Map<string, Set<string>>();
  private readonly byClass = new Map<string, Set<string>>();
  private readonly keptFor = new Map<string, Volume>();
  private readonly attachedTo = new Map<string, Set<string>>();
  private readonly attachedAs = new Map<string, Set<string>>();

  constructor(private readonly store: Store) {
    for (const volume of store.all(volumeKind).values()) this.volumeChanged(undefined, volume);
    for (const [id, attachment] of store.all(attachmentKind)) this.attachmentChanged(id, undefined, attachment);
  }

  get hasFar(): boolean {
    return this.byHost.has(ANY_HOST);
  }

  hasAvailable(className: string): boolean {
    return this.byClass.has(className);
  }

  reservedFor(claimId: string): Volume | undefined {
    return this.keptFor.get(claimId);
  }

  isAttached(volume: string): boolean {
    return this.attachedAs.has(volume);
  }

  attachmentsOn(node: string): Attachment[] {
    return [...(this.attachedTo.get(node) ?? [])].flatMap((id) => this.store.all(attachmentKind).get(id) ?? []);
  }

  /** Smallest first, as kube-scheduler takes them. */
  reachedBy(node: Node): FreeVolume[] {
    return [labelOf(node.labels, HOSTNAME) ?? "", ANY_HOST]
      .flatMap((host) => [...(this.byHost.get(host) ?? [])].flatMap((name) => this.free.get(name) ?? []))
      .filter(({ volume: { affinity } }) => !affinity || meetsAny(node, affinity))
      .sort((a, b) => a.volume.size - b.volume.size || compareText(a.key, b.key));
  }

  /** Returns the host names whose free volumes have changed. */
  volumeChanged(before: Volume | undefined, after: Volume | undefined): string[] {
    const hosts: string[] = [];
    if (before?.claim !== undefined && this.keptFor.get(before.claim)?.name === before.name)
      this.keptFor.delete(before.claim);
    if (before && this.free.delete(before.name)) {
      hosts.push(hostOf(before));
      deleteFromSet(this.byHost, hostOf(before), before.name);
      deleteFromSet(this.byClass, before.className, before.name);
    }
    if (after?.claim !== undefined && !after.isReleased) this.keptFor.set(after.claim, after);
    if (!after?.isAvailable || after.claim !== undefined) return hosts;
    const [host, key] = [hostOf(after), `volume ${after.name}`];
    const reach = host === ANY_HOST ? JSON.stringify(after.affinity ?? null) : undefined;
    this.free.set(after.name, {
      key,
      reach,
      volume: after,
      isShareable: false,
      counters: [],
      attributes: {},
      sizes: NO_SIZES,
    });
    addToSet(this.byHost, host, after.name);
    addToSet(this.byClass, after.className, after.name);
    return [...hosts, host];
  }

  attachmentChanged(id: string, before: Attachment | undefined, after: Attachment | undefined): void {
    for (const [attachment, change] of [
      [before, deleteFromSet],
      [after, addToSet],
    ] as const) {
      if (attachment) change(this.attachedTo, attachment.node, id);
      if (attachment?.volume !== undefined) change(this.attachedAs, attachment.volume, id);
    }
  }
}

function hostOf({ affinity = [] }: Volume): string {
  const named =
    affinity.length === 1
      ? affinity[0]?.labels.find(({ key, operator }) => key === HOSTNAME && operator === "In")
      : undefined;
  return (named?.values.length === 1 && named.values[0]) || ANY_HOST;
}
