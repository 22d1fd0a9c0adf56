// Which label keys make up the hierarchy that a gang is packed into.
import { getOrCreate } from "./collections.js";
import { type Gang, type Group, groupsOf } from "./gang.js";
import { HOSTNAME, type Node } from "./node.js";
import { labelOf } from "./selector.js";

export interface Chain {
  /** Widest first. The host is the level after the last. */
  readonly keys: readonly string[];
  /** False when crossing levels had to be nested, which confines some group more than it asked for. */
  readonly exact: boolean;
}

const UNUSABLE = "\0";

/** A key that no node has, so that its gang waits with this reason instead of starting without its constraint. */
export function unusableLevel(reason: string): string {
  return UNUSABLE + reason;
}

export class Levels {
  private readonly topologies: readonly (readonly string[])[];
  private readonly knownKeys: readonly string[];
  private readonly nesting = new Map<string, boolean>();
  private readonly present = new Map<string, boolean>();

  constructor(
    private readonly nodes: readonly Node[],
    topologies: readonly (readonly string[])[],
  ) {
    this.topologies = topologies.map(withoutHost);
    this.knownKeys = [...new Set([...this.topologies.flat(), HOSTNAME])];
  }

  get defaultKeys(): readonly string[] {
    return this.topologies[0] ?? [];
  }

  /** Says why if the gang names a key that neither a topology nor any node has. */
  faultOf(gang: Gang): string | undefined {
    const key = keysOf(gang.root).find((key) => !this.knownKeys.includes(key) && !this.isPresent(key));
    if (key === undefined || key.startsWith(UNUSABLE)) return key?.slice(UNUSABLE.length);
    return `level ${key} is unknown: no node has that label, and the known levels are ${this.knownKeys.join(", ")}`;
  }

  /** The gang's topology, with every other key that it names inserted as a level of its own. */
  chainFor(gang: Gang): Chain {
    const named = keysOf(gang.root);
    const covers = (keys: readonly string[]): boolean => named.every((key) => keys.includes(key));
    const base = gang.levels ? withoutHost(gang.levels) : (this.topologies.find(covers) ?? this.defaultKeys);
    if (covers(base)) return { keys: base, exact: true };

    const keys = [...base];
    const insert = (inner: Group, around: readonly string[]): void => {
      for (const key of withoutHost([inner.required, inner.preferred].filter((key) => key !== undefined))) {
        const outer = key === inner.required ? around : [...around, inner.required ?? HOSTNAME];
        if (!keys.includes(key)) keys.splice(this.placeFor(key, keys, outer), 0, key);
      }
      for (const child of inner.children) insert(child, inner.required ? [...around, inner.required] : around);
    };
    insert(gang.root, []);
    return { keys, exact: this.isExact(gang.root, keys, base, 0) };
  }

  /** Whether any answer so far rests on this label. */
  hasRead(key: string): boolean {
    return this.present.has(key) || [...this.nesting.keys()].some((pair) => pair.split(" ").includes(key));
  }

  isPresent(key: string): boolean {
    return getOrCreate(this.present, key, () => this.nodes.some((node) => labelOf(node.labels, key) !== undefined));
  }

  /** Whether nodes that share a value of the inner key always share one of the outer key. */
  nests(inner: string, outer: string): boolean {
    return getOrCreate(this.nesting, `${inner} ${outer}`, () => {
      const outerOf = new Map<string, string | null>();
      return this.nodes.every(({ labels }) => {
        const [value, around = null] = [labelOf(labels, inner), labelOf(labels, outer)];
        return value === undefined || getOrCreate(outerOf, value, () => around) === around;
      });
    });
  }

  /** Below the levels that are required around it anyway, and below any others that its domains do not cross. */
  private placeFor(key: string, keys: readonly string[], required: readonly string[]): number {
    let place = Math.max(0, ...required.map((outer) => keys.indexOf(outer) + 1));
    for (let next = keys[place]; next !== undefined && this.nests(key, next); next = keys[place]) place++;
    return place;
  }

  /** The first `settled` levels are fixed by a group around this one. */
  private isExact(inner: Group, keys: readonly string[], base: readonly string[], settled: number): boolean {
    const { required = HOSTNAME } = inner;
    const level = keys.indexOf(required) + 1;
    const implied = (outer: string): boolean =>
      (base.includes(required) && base.includes(outer)) || this.nests(required, outer);
    return (
      keys.slice(settled, level).every(implied) &&
      inner.children.every((child) => this.isExact(child, keys, base, Math.max(settled, level)))
    );
  }
}

/** 0 for no key, which is the whole cluster. */
export function levelOf(chain: Chain, key: string | undefined): number {
  return key === undefined ? 0 : key === HOSTNAME ? chain.keys.length + 1 : chain.keys.indexOf(key) + 1;
}

function withoutHost(keys: readonly string[]): readonly string[] {
  return keys.includes(HOSTNAME) ? keys.filter((key) => key !== HOSTNAME) : keys;
}

function keysOf(root: Group): readonly string[] {
  const keys = new Set<string>();
  for (const { required, preferred } of groupsOf(root)) {
    if (required !== undefined) keys.add(required);
    if (preferred !== undefined) keys.add(preferred);
  }
  return withoutHost([...keys]);
}
