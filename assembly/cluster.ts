import { NONE, ResourceKind } from "../src/kernel/codes";
import { Node } from "./node";
import { input } from "./support/tape";

class Cluster {
  nodes: StaticArray<Node> = new StaticArray<Node>(0);
  kinds: StaticArray<ResourceKind> = new StaticArray<ResourceKind>(0);
  cpuResource: i32 = 0;
  /** The resource that pods may share and whose waste is priced, or NONE. */
  accelerator: i32 = 0;
  /** Every trait that some node has. */
  traits: i32 = 0;

  // Caches follow this log of changed nodes, each at its own pace, and so repair only what changed.
  private log: StaticArray<i32> = new StaticArray<i32>(0);
  private logged: i64 = 0;
  private readUpTo: i64 = 0;
  private modified: Array<Node> = new Array<Node>();

  read(): void {
    const count = input.int();
    this.kinds = input.ints(input.int());
    this.accelerator = input.int();
    this.cpuResource = this.kinds.indexOf(ResourceKind.Cpu);
    this.nodes = new StaticArray<Node>(count);
    for (let id = 0; id < count; id++) this.nodes[id] = new Node(id, this.kinds.length);
    this.log = new StaticArray<i32>(1 << (32 - clz(count | 63)));
    this.modified.length = 0;
    this.traits = 0;
  }

  /** Reads, for each node from now on, its id so far, or NONE for a new node that the host describes next. */
  renumber(): void {
    this.keep();
    const before = this.nodes;
    const count = input.int();
    this.nodes = new StaticArray<Node>(count);
    for (let id = 0; id < count; id++) {
      const former = input.int();
      const node = former == NONE ? new Node(id, this.kinds.length) : before[former];
      node.id = id;
      this.nodes[id] = node;
    }
    if (this.log.length <= count) this.log = new StaticArray<i32>(1 << (32 - clz(count | 63)));
    // Every cache starts afresh, so no position in the log so far is read again.
    this.readUpTo = this.logged;
  }

  readNode(): Node {
    const node = this.nodes[input.int()];
    node.read(this.cpuResource);
    this.traits |= node.traits;
    this.noteChange(node);
    return node;
  }

  @inline noteChange(node: Node): void {
    if (!node.modified) {
      node.modified = true;
      this.modified.push(node);
    }
    if (node.loggedAt < this.readUpTo) {
      node.loggedAt = this.logged;
      this.log[(<i32>this.logged) & (this.log.length - 1)] = node.id;
      this.logged++;
    }
  }

  /** Takes back every placement since the host last described the nodes. */
  revert(): void {
    for (let i = 0; i < this.modified.length; i++) {
      const node = this.modified[i];
      node.restoreFrom(changetype<usize>(node.given));
      this.noteChange(node);
      node.modified = false;
    }
    this.modified.length = 0;
  }

  /** Makes the changes so far part of what `revert` goes back to. */
  keep(): void {
    for (let i = 0; i < this.modified.length; i++) {
      this.modified[i].saveTo(changetype<usize>(this.modified[i].given));
      this.modified[i].modified = false;
    }
    this.modified.length = 0;
  }

  /** The position that a cache has reached once it has seen every change so far. */
  catchUp(): i64 {
    return (this.readUpTo = this.logged);
  }

  @inline isCurrent(position: i64): bool {
    return position == this.logged;
  }

  /** Beyond this, a full pass is cheaper than repairs, and the log may have wrapped. A new cache starts at -1. */
  isFarBehind(position: i64): bool {
    return position < 0 || this.logged - position > <i64>(this.log.length >> 2);
  }

  /** The node changed at this position, or null if it comes again later. */
  @inline changedAt(position: i64): Node | null {
    const node = this.nodes[this.log[(<i32>position) & (this.log.length - 1)]];
    return node.loggedAt == position ? node : null;
  }
}

export const cluster = new Cluster();
