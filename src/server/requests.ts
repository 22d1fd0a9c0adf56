// Reads the objects that requests carry.
import { podKind, type PodObject } from "../formats/core/pod.js";
import { Field, within } from "../formats/field.js";
import { Inventory } from "../formats/inventory.js";
import type { Kind } from "../formats/kind.js";
import { type Meta, readMeta } from "../formats/meta.js";
import { readObject } from "../formats/reading.js";
import type { File } from "../generated/topofit/v1/service.js";
import { InputError } from "../model/errors.js";
import { addTextFiles, type TextFile } from "../queries/crossing.js";

export function readPod(text: string, field: string, position = 0): PodObject {
  return within(field, () => {
    const object = new Field(parse(text));
    object.get("kind").optionalChoice(["Pod"]);
    const meta = readMeta(object, true, position);
    return readObject(podKind, object, meta).value ?? podKind.read(object, meta);
  });
}

export function readPods(texts: readonly string[]): PodObject[] {
  if (texts.length === 0) throw new InputError("pods: expected at least one");
  const ids = new Set<string>();
  return texts.map((text, index) => {
    const pod = readPod(text, `pods[${index}]`, index);
    if (ids.has(pod.meta.id)) throw new InputError(`pods[${index}]: ${pod.meta.id} is listed twice`);
    ids.add(pod.meta.id);
    return pod;
  });
}

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new InputError(`invalid JSON: ${error instanceof Error ? error.message : ""}`);
  }
}

export function textFilesOf(files: readonly File[], field: string): TextFile[] {
  return files.map(({ name, content, lenient }, index) => ({
    name: name || `${field}[${index}]`,
    foundInFolder: lenient,
    bytes: Buffer.from(content?.value ?? ""),
  }));
}

export async function addFiles(inventory: Inventory, files: readonly File[], field: string): Promise<void> {
  await addTextFiles(inventory, textFilesOf(files, field));
}

/** Reads no more of an object than which one it is. */
export class Mentions extends Inventory {
  readonly mentioned: { readonly kind: Kind<unknown>; readonly id: string }[] = [];

  protected override take(kind: Kind<unknown>, { id }: Meta): void {
    this.mentioned.push({ kind, id });
  }
}
