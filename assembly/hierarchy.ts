import { NONE } from "../src/kernel/codes";
import { cluster } from "./cluster";
import { Node } from "./node";
import { define, input } from "./support/tape";

export const WHOLE_CLUSTER = 0;

/**
 * Nested domains, from the whole cluster at level 0 down to single nodes. Domains are numbered level by level in one
 * order of the nodes, so a domain's children, its descendants at any level, and its nodes are each a range.
 */
export class Hierarchy {
  hostLevel: i32;
  /** The first domain of each level, and after the last level the number of domains. */
  levelStarts: StaticArray<i32>;
  parents: StaticArray<i32>;
  /** False for a stand-in that holds nodes without the level's label. */
  labelled: StaticArray<bool>;
  levels: StaticArray<u8>;
  /** A domain's children end where the next domain's begin. */
  firstChildren: StaticArray<i32>;
  /** The range of host domains within each domain. */
  firstHosts: StaticArray<i32>;
  endHosts: StaticArray<i32>;
  /** By node. */
  hosts: StaticArray<i32>;
  private order: StaticArray<i32>;
  /** How many of the current gang's pods and claims, or of its children with any, each domain has. */
  opened: StaticArray<i32>;

  constructor() {
    const hostLevel = input.int();
    const levelStarts = input.ints(hostLevel + 2);
    const size = levelStarts[hostLevel + 1];
    this.hostLevel = hostLevel;
    this.levelStarts = levelStarts;
    this.parents = input.ints(size);
    this.labelled = new StaticArray<bool>(size);
    this.levels = new StaticArray<u8>(size);
    this.firstChildren = new StaticArray<i32>(size + 1);
    this.firstHosts = new StaticArray<i32>(size);
    this.endHosts = new StaticArray<i32>(size);
    this.hosts = new StaticArray<i32>(cluster.nodes.length);
    this.opened = new StaticArray<i32>(size);
    this.order = input.ints(cluster.nodes.length);
    for (let domain = 0; domain < size; domain++)
      this.labelled[domain] = domain >= levelStarts[hostLevel] || input.flag();
    this.link();
  }

  private link(): void {
    this.firstChildren.fill(this.size);
    for (let level = this.hostLevel; level > 0; level--) {
      for (let domain = this.levelStarts[level + 1] - 1; domain >= this.levelStarts[level]; domain--) {
        this.levels[domain] = <u8>level;
        if (level == this.hostLevel) {
          this.firstHosts[domain] = domain;
          this.endHosts[domain] = domain + 1;
          this.hosts[this.nodeIdOf(domain)] = domain;
        }
        const parent = this.parents[domain];
        this.firstChildren[parent] = domain;
        this.firstHosts[parent] = this.firstHosts[domain];
        this.endHosts[parent] = max(this.endHosts[parent], this.endHosts[domain]);
      }
    }
  }

  @inline get size(): i32 {
    return this.parents.length;
  }

  @inline levelOf(domain: i32): i32 {
    return <i32>this.levels[domain];
  }

  @inline endChild(domain: i32): i32 {
    return this.firstChildren[domain + 1];
  }

  @inline nodeIdOf(host: i32): i32 {
    return this.order[host - this.levelStarts[this.hostLevel]];
  }

  @inline nodeOf(host: i32): Node {
    return cluster.nodes[this.nodeIdOf(host)];
  }

  @inline nodeCount(domain: i32): i32 {
    return this.endHosts[domain] - this.firstHosts[domain];
  }

  @inline contains(outer: i32, inner: i32): bool {
    return this.ancestorAt(inner, this.levelOf(outer)) == outer;
  }

  /** The domain itself if it is no narrower than the level. */
  ancestorAt(domain: i32, level: i32): i32 {
    while (this.levelOf(domain) > level) domain = this.parents[domain];
    return domain;
  }

  /** The first domain of the level within this one; the domain itself if it is no wider than the level. */
  firstAt(domain: i32, level: i32): i32 {
    while (this.levelOf(domain) < level) domain = this.firstChildren[domain];
    return domain;
  }

  endAt(domain: i32, level: i32): i32 {
    while (this.levelOf(domain) < level) domain = this.endChild(domain) - 1;
    return domain + 1;
  }

  /** The narrowest domain that contains both. Either may be NONE. */
  enclosing(a: i32, b: i32): i32 {
    if (a == NONE || b == NONE) return max(a, b);
    while (a != b) {
      if (a > b) a = this.parents[a];
      else b = this.parents[b];
    }
    return a;
  }
}

export const hierarchies = new Array<Hierarchy>();

export function readHierarchy(): void {
  const id = input.int();
  define(hierarchies, id, new Hierarchy());
}
