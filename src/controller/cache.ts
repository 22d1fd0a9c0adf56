// The objects of one kind, as a watch has shown them.
import { addToSet, deleteFromSet, getOrCreate } from "../model/collections.js";
import { type ApiKind, type ApiObject, idOf } from "../kube/objects.js";
import type { KindName } from "../kube/resources.js";

export interface CacheOptions<T> extends Pick<KindName, "namespace" | "selectors" | "optional"> {
  readonly slim?: (object: T, managedFields: unknown) => T;
}

export class Cache<T extends ApiObject = ApiObject> {
  /** The resource version up to which the cache has seen every change. */
  version = 0;
  /** Whether the API server has the kind in this version, and the role grants it. */
  isServed: () => boolean = () => true;
  /** These listeners are called after each step of the cache's watch. */
  readonly onProgress = new Set<() => void>();
  private readonly objects = new Map<string, T>();
  private readonly listeners: ((before: T | undefined, after: T | undefined) => void)[] = [];

  constructor(
    readonly kind: ApiKind,
    readonly options: CacheOptions<T> = {},
  ) {}

  get(id: string): T | undefined {
    return this.objects.get(id);
  }

  values(): IterableIterator<T> {
    return this.objects.values();
  }

  onChange(listener: (before: T | undefined, after: T | undefined) => void): void {
    this.listeners.push(listener);
  }

  /** An index must be added while the cache is empty. */
  index(keysOf: (object: T) => string | readonly string[] | undefined): (key: string) => T[] {
    const byKey = new Map<string, Set<T>>();
    this.onChange((before, after) => {
      if (before) for (const key of [keysOf(before) ?? []].flat()) deleteFromSet(byKey, key, before);
      if (after) for (const key of [keysOf(after) ?? []].flat()) addToSet(byKey, key, after);
    });
    return (key) => [...(byKey.get(key) ?? [])];
  }

  put(given: ApiObject): void {
    const { managedFields, ...metadata } = given.metadata as T["metadata"] & { managedFields?: unknown };
    const object = { ...given, metadata } as T;
    this.replace(idOf(object), this.options.slim?.(object, managedFields) ?? object);
  }

  delete(id: string): void {
    this.replace(id, undefined);
  }

  reach(version: string): void {
    this.version = Number(version);
    for (const listener of this.onProgress) listener();
  }

  private replace(id: string, after: T | undefined): void {
    const before = this.objects.get(id);
    if (after) this.objects.set(id, after);
    else this.objects.delete(id);
    for (const listener of this.listeners) listener(before, after);
  }
}

/** One cache for each kind, which all controllers use. */
export class Caches {
  private readonly byKind = new Map<string, unknown>();

  get all(): Cache[] {
    return [...this.byKind.values()] as Cache[];
  }

  /** The first caller for a kind sets the options. */
  of<T extends ApiObject>(kind: ApiKind, options?: CacheOptions<T>): Cache<T> {
    return getOrCreate(this.byKind, nameOf(kind), () => new Cache(kind, options)) as Cache<T>;
  }

  find(kind: ApiKind): Cache | undefined {
    return this.byKind.get(nameOf(kind)) as Cache | undefined;
  }
}

/** All versions of a kind are the same objects. */
function nameOf({ group, name }: ApiKind): string {
  return `${name}.${group}`;
}
