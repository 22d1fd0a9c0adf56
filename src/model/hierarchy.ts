import { at, groupBy, sortedBy } from "./collections.js";
import { HOSTNAME, type Node } from "./node.js";
import { labelOf } from "./selector.js";

export interface Domain {
  /** 0 is the whole cluster. */
  readonly level: number;
  /** The parent's index in `Hierarchy.domains`, or -1. */
  readonly parent: number;
  /** Undefined for a stand-in that holds nodes without the level's label. */
  readonly value: string | undefined;
  /** Indexes of nodes. */
  readonly nodes: readonly number[];
}

/** The nodes arranged under a list of label keys. A domain is its whole path: rack r1 of two blocks is two racks. */
export class Hierarchy {
  /** Level by level, above the hosts. The children of a domain are neighbours. */
  readonly domains: Domain[];
  readonly levelStarts = [0, 1];
  /** Node indexes, so that each domain is a run. */
  readonly order: number[] = [];
  /** By node: its place in `order`, and the index of the narrowest domain above it. */
  readonly places: Int32Array;
  readonly parents: Int32Array;

  constructor(
    readonly keys: readonly string[],
    private readonly nodes: readonly Node[],
  ) {
    this.domains = [{ level: 0, parent: -1, value: "", nodes: nodes.map((_, index) => index) }];
    for (let level = 1; level <= keys.length; level++) {
      const end = this.domains.length;
      for (let parent = at(this.levelStarts, level - 1); parent < end; parent++) this.split(parent, level);
      this.levelStarts.push(this.domains.length);
    }
    this.places = new Int32Array(nodes.length);
    this.parents = new Int32Array(nodes.length);
    for (let parent = at(this.levelStarts, keys.length); parent < this.domains.length; parent++) {
      for (const node of at(this.domains, parent).nodes) {
        this.places[node] = this.order.push(node) - 1;
        this.parents[node] = parent;
      }
    }
  }

  get hostLevel(): number {
    return this.keys.length + 1;
  }

  keyOf(level: number): string {
    return this.keys[level - 1] ?? HOSTNAME;
  }

  /** Hosts are numbered on from the last of `domains`. */
  domainOf(node: number, level: number): number {
    if (level === this.hostLevel) return this.domains.length + at(this.places, node);
    let domain = at(this.parents, node);
    for (let above = this.keys.length; above > level; above--) domain = at(this.domains, domain).parent;
    return domain;
  }

  nodesOf(domain: number): readonly number[] {
    return this.domains[domain]?.nodes ?? [at(this.order, domain - this.domains.length)];
  }

  isLabelled(domain: number): boolean {
    return domain >= this.domains.length || at(this.domains, domain).value !== undefined;
  }

  /** A host's name, or the path of label values down to the domain. */
  nameOf(domain: number): string {
    const above = this.domains[domain];
    if (!above) return at(this.nodes, at(this.order, domain - this.domains.length)).name;
    const value = above.value ?? "(unlabelled)";
    return above.level > 1 ? `${this.nameOf(above.parent)}/${value}` : value;
  }

  /** For each level, widest first: the domains that hold these nodes, in order. */
  namesAround(nodes: readonly number[]): { level: string; names: string[] }[] {
    const levels: { level: string; names: string[] }[] = [];
    const { places } = this;
    let inner = sortedBy(nodes, (node) => places[node] ?? 0);
    for (let level = this.hostLevel; level > 0; level--) {
      let last = -1;
      // Each domain is a run, so one node of it is enough for the levels above.
      inner = inner.filter((node) => last !== (last = this.domainOf(node, level)));
      levels.unshift({ level: this.keyOf(level), names: inner.map((node) => this.nameOf(this.domainOf(node, level))) });
    }
    return levels;
  }

  private split(parent: number, level: number): void {
    const key = at(this.keys, level - 1);
    const parts = groupBy(at(this.domains, parent).nodes, (node) => this.identity(node, level));
    for (const nodes of parts.values()) {
      this.domains.push({ level, parent, value: labelOf(at(this.nodes, at(nodes, 0)).labels, key), nodes });
    }
  }

  /** Nothing says that nodes without a label are close, so they stay apart unless a narrower label joins them. */
  private identity(node: number, level: number): string | number {
    const { labels } = at(this.nodes, node);
    for (let inner = level; inner <= this.keys.length; inner++) {
      const value = labelOf(labels, at(this.keys, inner - 1));
      if (value !== undefined) return inner === level ? value : `\0${inner}\0${value}`;
    }
    return node;
  }
}
