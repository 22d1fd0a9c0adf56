import { at } from "../model/collections.js";
import type { Node } from "../model/node.js";
import type { Pod } from "../model/pod.js";
import { EncodedCluster } from "../kernel/encoded-cluster.js";
import type { Settings } from "../model/settings.js";

/** A log may grow by this many numbers, or to several times its first length, before it is begun anew. */
const MIN_GROWTH = 2 ** 21;
const MAX_GROWTH_FACTOR = 4;
/** Resources that no request names any more are dropped once there are this many. */
const MAX_KEPT_RESOURCES = 32;

export interface SceneSource {
  layout(): { nodes: readonly Node[]; topologies: readonly (readonly string[])[] };
  /** The node with its present amounts and charges, given as it was when the layout was taken. */
  current(node: Node): Node;
  podsOn(name: string): readonly Pod[];
}

/** Keeps a scene in step with a cluster. Changes are only noted, and written to the log when a request needs them. */
export class LiveScene {
  private scene: EncodedCluster | undefined;
  private resources: readonly string[] = [];
  private maxLength = 0;
  private readonly changed = new Set<string>();
  /** Those who are planning, each with the nodes that have changed under them. */
  private readonly planners = new Set<Set<string>>();

  constructor(
    private readonly source: SceneSource,
    private readonly settings: () => Settings,
  ) {}

  /** For a change in what is free on a node. */
  touch(name: string): void {
    this.changed.add(name);
    for (const overtaken of this.planners) overtaken.add(name);
  }

  /** For a change in which nodes there are, or in their labels, taints or conditions. */
  invalidate(): void {
    this.scene = undefined;
  }

  sceneFor(resources: ReadonlySet<string>): EncodedCluster {
    const isTracked = [...resources].every((resource) => this.resources.includes(resource));
    if (!this.scene || !isTracked || this.scene.logLength > this.maxLength) return this.rebuild(resources);
    for (const name of this.changed) {
      const index = this.scene.indexOf(name);
      if (index !== undefined) this.describe(this.scene, index);
    }
    this.changed.clear();
    return this.scene;
  }

  /** Runs `plan`, and tells `use` at once which nodes changed meanwhile. */
  async whileWatching<Plan, T>(
    plan: () => Promise<Plan>,
    use: (plan: Plan, overtaken: ReadonlySet<string>) => T,
  ): Promise<T> {
    const overtaken = new Set<string>();
    this.planners.add(overtaken);
    try {
      const made = await plan();
      this.planners.delete(overtaken);
      return use(made, overtaken);
    } finally {
      this.planners.delete(overtaken);
    }
  }

  private rebuild(wanted: ReadonlySet<string>): EncodedCluster {
    const { nodes, topologies } = this.source.layout();
    const kept = this.resources.length < MAX_KEPT_RESOURCES ? this.resources : [];
    const scene = new EncodedCluster(nodes, topologies, [...kept, ...wanted], this.settings());
    for (let index = 0; index < nodes.length; index++) this.describe(scene, index);
    this.changed.clear();
    this.resources = scene.tracked;
    this.maxLength = Math.max(scene.logLength + MIN_GROWTH, scene.logLength * MAX_GROWTH_FACTOR);
    return (this.scene = scene);
  }

  private describe(scene: EncodedCluster, index: number): void {
    const node = at(scene.nodes, index);
    scene.describeNode(index, this.source.current(node), this.source.podsOn(node.name));
  }
}
