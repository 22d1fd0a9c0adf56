import { getOrCreate, groupBy } from "../model/collections.js";
import { InputError } from "../model/errors.js";
import type { KindRow } from "../model/kind-row.js";
import { Warnings } from "../model/warnings.js";
import { Field, isMapping, type Mapping, within } from "./field.js";
import { type Kind, slotOf } from "./kind.js";
import { KINDS, UNEXPANDED_WORKLOADS } from "./kinds.js";
import { MAX_NESTING } from "./limits.js";
import { DEFAULT_NAMESPACE, type Meta, readMeta } from "./meta.js";
import { Objects } from "./objects.js";
import { readObject } from "./reading.js";
import { isTypoOf, warnOfTypos } from "./typos.js";
import { type Document, readDocuments } from "./text/document.js";
import { type Source, sourcesAt } from "./text/sources.js";
import { configuredKindsOf } from "./workloads/configured.js";

const KINDS_BY_NAME = groupBy(KINDS, (kind) => kind.name.toLowerCase());

/** The warning for work that is in the input and in no result. */
export const NOT_EXPANDED = "This kind is not expanded into pods, so it is not placed";
/** These kinds describe pods that some other object makes. */
const DESCRIBES_PODS = /(Template|Runtime|Revision|Policy|^Workload)$/;

/** What a typed list such as NodeList says of its items, which then need not say it themselves. */
interface ItemType {
  readonly apiVersion?: unknown;
  readonly kind?: unknown;
}

/** The Kubernetes objects that placement depends on, read and checked. Other kinds are passed over. */
export class Inventory extends Objects {
  readonly warnings = new Warnings();
  /** Of any kind, read or not. */
  objectCount = 0;
  private readonly resolved = new Map<unknown, Map<unknown, Kind<unknown> | null>>();

  /** `namespace` is that of the objects that name none. */
  constructor(
    readonly namespace = DEFAULT_NAMESPACE,
    readonly configured: readonly KindRow[] = [],
  ) {
    super();
  }

  /** Reads a file, a folder, or with `-` standard input. */
  async addPath(path: string, onProgress?: (objects: number) => void): Promise<void> {
    for (const source of await sourcesAt(path)) await this.addSource(source, onProgress);
  }

  /** Reads YAML or JSON text. `name` is for messages. */
  addText(text: string | Uint8Array, name: string): Promise<void> {
    return this.addSource({ name, foundInFolder: false, read: () => Promise.resolve(Buffer.from(text)) });
  }

  /** Adds an object, a List or an array of them. An object that is there already is replaced. */
  add(value: unknown, type: ItemType = {}, depth = 0): void {
    if (value === null || value === undefined) return;
    if (depth > MAX_NESTING) throw new InputError(`lists are nested deeper than the limit of ${MAX_NESTING}`);
    if (Array.isArray(value)) return value.forEach((item: unknown) => this.add(item, type, depth + 1));
    if (!isMapping(value)) return new Field(value).expected("a Kubernetes object");
    if (isList(value))
      return this.add(
        new Field(value)
          .get("items")
          .items()
          .map((item) => item.value),
        this.openList(value),
        depth + 1,
      );
    this.objectCount++;
    within(
      () => describe(value, type, this.objectCount, this.namespace),
      () => this.addObject(value, type),
    );
  }

  /** Adds an item of an API server's list of this kind. */
  addListed(kind: Kind<unknown>, item: unknown): void {
    const object = new Field(item);
    this.objectCount++;
    within(
      () => describe(object.mapping(), { kind: kind.name }, this.objectCount, this.namespace),
      () => this.take(kind, readMeta(object, kind.namespaced, this.objectCount), object),
    );
  }

  async addSource(source: Source, onProgress?: (objects: number) => void): Promise<void> {
    try {
      let isEmpty = true;
      for await (const document of readDocuments(await source.read())) {
        isEmpty &&= document.value === null || document.value === undefined;
        if (source.foundInFolder && !isManifest(document))
          this.warnings.add("Not a Kubernetes manifest, so skipped", source.name);
        else this.addDocument(document, onProgress);
      }
      // A command that fails before a `>` or a `|` leaves nothing behind.
      if (isEmpty) this.warnings.add("A file is empty", source.name);
    } catch (error) {
      throw error instanceof InputError ? new InputError(`${source.name}: ${error.message}`) : error;
    }
  }

  private addDocument({ value, items }: Document, onProgress?: (objects: number) => void): void {
    if (!items || (isMapping(value) && !isList(value))) return this.add(value);
    const type = isMapping(value) ? this.openList(value) : {};
    for (const batch of items) {
      this.add(batch, type);
      onProgress?.(this.objectCount);
    }
  }

  private openList(list: Mapping): ItemType {
    const kind = new Field(list).get("kind").optionalName() ?? "List";
    if (new Field(list).get("metadata").get("continue").optionalName()) {
      this.warnings.add(
        "A list is one page of several; the result is wrong unless the others are in the input too",
        kind,
      );
    }
    return kind === "List" ? {} : { apiVersion: list["apiVersion"], kind: kind.slice(0, -"List".length) };
  }

  private addObject(value: Mapping, type: ItemType): void {
    const object = new Field(value);
    const apiVersion = value["apiVersion"] ?? type.apiVersion;
    const name = value["kind"] ?? type.kind;
    const byVersion = getOrCreate(this.resolved, name, () => new Map<unknown, Kind<unknown> | null>());
    const kind = getOrCreate(
      byVersion,
      apiVersion,
      () =>
        configuredKindsOf(this.configured).find(
          (own) => own.name === name && String(apiVersion).startsWith(`${own.group}/`),
        ) ?? resolve(new Field({ apiVersion, kind: name })),
    );
    if (!kind) return this.passOver(object, String(name));
    const meta = readMeta(object, kind.namespaced, this.objectCount, this.namespace);
    this.take(kind, meta, object);
    if (meta.uid === undefined && value["status"] === undefined) warnOfTypos(value, kind.name, meta, this.warnings);
  }

  protected take(kind: Kind<unknown>, meta: Meta, object: Field): void {
    const { value, fault } = readObject(kind, object, meta);
    if (fault !== undefined) {
      const outcome = value === undefined ? "An object cannot be read, so it is left out" : "An object is read in part";
      this.warnings.add(outcome, `${kind.name} ${meta.id} (${fault})`);
    }
    if (this.put(...slotOf(kind, meta.id), value) === undefined) return;
    this.warnings.add("Given more than once, so the last one counts", `${kind.name} ${meta.id}`);
  }

  private passOver(object: Field, kind: string): void {
    if (kind === "Status" && object.get("status").value === "Failure") {
      object.fail(`the API server answered with an error: ${object.get("message").optionalText() ?? "no message"}`);
    }
    const meant = KINDS.find(({ name }) => isTypoOf(kind, name))?.name;
    if (meant && !KINDS_BY_NAME.has(kind.toLowerCase()))
      this.warnings.add(`The kind ${kind} is passed over; is ${meant} meant?`);
    if (hasPodsToCome(object.mapping(), kind)) {
      const metadata = object.get("metadata");
      const name = metadata.get("name").optionalText() ?? metadata.get("generateName").optionalText() ?? "";
      this.warnings.add(NOT_EXPANDED, `${kind} ${name}`);
    }
  }
}

/** A manifest of any kind that has a pod template. A stored workload has its pods already, unless it is suspended. */
function hasPodsToCome({ metadata, spec }: Mapping, kind: string): boolean {
  const isKnown = UNEXPANDED_WORKLOADS.test(kind);
  if (!isMapping(metadata) || !metadata["uid"])
    return isKnown || (!DESCRIBES_PODS.test(kind) && hasContainers(spec, 0));
  if (!isKnown || !isMapping(spec)) return false;
  return [spec, spec["runPolicy"]].some((policy) => isMapping(policy) && String(policy["suspend"]) === "true");
}

function hasContainers(value: unknown, depth: number): boolean {
  if (typeof value !== "object" || value === null || depth > MAX_NESTING) return false;
  if (isMapping(value) && Array.isArray(value["containers"]) && value["containers"].some(isMapping)) return true;
  return Object.values(value).some((inner) => hasContainers(inner, depth + 1));
}

function resolve(type: Field): Kind<unknown> | null {
  const name = type.get("kind").optionalName() ?? type.get("kind").expected("a kind such as Pod");
  if (!/^[A-Za-z][A-Za-z0-9-]*$/.test(name)) type.get("kind").expected("a kind of ASCII letters and digits");
  const candidates = KINDS_BY_NAME.get(name.toLowerCase());
  if (!candidates) return null;
  const apiVersion =
    type.get("apiVersion").optionalName() ?? type.get("apiVersion").expected("an API version such as v1");
  const group = apiVersion.slice(0, Math.max(0, apiVersion.indexOf("/")));
  const kind = candidates.find((candidate) => candidate.group === group);
  // Custom resources always have a group, so without one this can only be a mistake.
  if (!kind && group === "")
    type.get("apiVersion").expected(`a version of ${candidates.map(({ group }) => group).join(" or ")}`);
  return kind && kind.name !== name ? type.get("kind").expected(kind.name) : (kind ?? null);
}

function isList({ kind, items }: Mapping): boolean {
  return kind === undefined
    ? items !== undefined
    : typeof kind === "string" && kind.endsWith("List") && (items !== undefined || kind === "List");
}

function isManifest({ value, items }: Document): boolean {
  if (value === null || value === undefined || (items && Array.isArray(value))) return true;
  return [value].flat().some((item) => isMapping(item) && ["kind", "apiVersion", "items"].some((key) => key in item));
}

function describe(value: Mapping, type: ItemType, position: number, defaultNamespace: string): string {
  const kind = value["kind"] ?? type.kind;
  const { name, namespace } = isMapping(value["metadata"])
    ? value["metadata"]
    : { name: undefined, namespace: undefined };
  const what = typeof kind === "string" ? kind : "object";
  if (typeof name !== "string") return `${what} (object ${position} of the input)`;
  const namespaced = KINDS_BY_NAME.get(what.toLowerCase())?.[0]?.namespaced;
  return `${what} ${namespaced ? `${typeof namespace === "string" ? namespace : defaultNamespace}/` : ""}${name}`;
}
