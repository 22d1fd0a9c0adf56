// What it takes to send a view's objects to another thread, and errors back.
import { podKind, type PodObject } from "../formats/core/pod.js";
import type { PodSpec } from "../formats/core/pod-spec.js";
import type { Inventory } from "../formats/inventory.js";
import { at, getOrCreate } from "../model/collections.js";
import { InputError } from "../model/errors.js";
import { VIEW_KINDS } from "../state/batch.js";
import { type ObjectChange, put } from "../state/change.js";

/** The kind is an index into `VIEW_KINDS`. Pods that share a spec have the same number for it. */
export type Packed = readonly [kind: number, id: string, value: unknown, spec?: number];

/** Named here, since this folder is as deep as that of the bundled command. */
export const SIMULATION_WORKER = new URL("../queries/simulate/worker.js", import.meta.url);

const MAX_KNOWN_SPECS = 10_000;
const specNumbers = new WeakMap<PodSpec, number>();
let specsNumbered = 0;

export function pack({ kind, id, value }: ObjectChange): Packed {
  const index = VIEW_KINDS.indexOf(kind);
  if (kind !== podKind || value === undefined) return [index, id, value];
  return [index, id, value, getOrCreate(specNumbers, (value as PodObject).spec, () => ++specsNumbered)];
}

/** Each message brings its own copy of a spec. Sharing one again saves memory, and lets like pods be seen to be alike. */
export class Unpacker {
  private readonly specs = new Map<number, PodSpec>();

  unpack([index, id, value, spec]: Packed): ObjectChange {
    const kind = at(VIEW_KINDS, index);
    if (spec === undefined) return put(kind, id, value);
    if (this.specs.size > MAX_KNOWN_SPECS) this.specs.clear();
    const pod = value as PodObject;
    const known = getOrCreate(this.specs, spec, () => pod.spec);
    return put(kind, id, known === pod.spec ? pod : { ...pod, spec: known });
  }
}

export interface TextFile {
  readonly name: string;
  readonly foundInFolder: boolean;
  readonly bytes: Uint8Array;
}

export async function addTextFiles(inventory: Inventory, files: readonly TextFile[]): Promise<void> {
  for (const { name, foundInFolder, bytes } of files) {
    const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
    await inventory.addSource({ name, foundInFolder, read: () => Promise.resolve(buffer) });
  }
}

/** An error loses its class between threads, so bad input is returned instead. */
export type Returned<T> = { readonly value: T } | { readonly fault: string };

export async function returning<T>(make: () => Promise<T> | T): Promise<Returned<T>> {
  try {
    return { value: await make() };
  } catch (error) {
    if (error instanceof InputError) return { fault: error.message };
    throw error;
  }
}

export function valueOf<T>(returned: Returned<T>): T {
  if ("fault" in returned) throw new InputError(returned.fault);
  return returned.value;
}
