// Where the service's objects come from: an API server's watches, or clients that push them.
import type { Logger } from "pino";
import { zoneReportKind } from "../formats/core/node-resource-topology.js";
import { podKind } from "../formats/core/pod.js";
import { Field } from "../formats/field.js";
import { Inventory } from "../formats/inventory.js";
import type { Kind } from "../formats/kind.js";
import { CLUSTER_KINDS, KINDS } from "../formats/kinds.js";
import { readMeta } from "../formats/meta.js";
import { LIVE_OWNER_KINDS } from "../formats/workloads/owners.js";
import type { KindStatus } from "../generated/topofit/v1/service.js";
import type { KubeClient } from "../kube/client.js";
import { Reflector, type Timing } from "../kube/reflector.js";
import type { ApiObject } from "../kube/objects.js";
import { InputError } from "../model/errors.js";
import type { Cluster } from "../state/view.js";
import type { Metrics } from "./metrics.js";

export class Feed {
  /** Numbers the objects, which is what orders those of equal age. */
  objectsSeen = 0;
  private reflectors: Reflector[] = [];

  constructor(
    private readonly cluster: Cluster,
    private readonly metrics: Metrics,
    private readonly log: Logger,
  ) {}

  get followsApiServer(): boolean {
    return this.reflectors.length > 0;
  }

  get synced(): boolean {
    return this.reflectors.every((reflector) => reflector.synced);
  }

  async follow(client: KubeClient, timing: Timing, signal: AbortSignal): Promise<void> {
    this.cluster.knowsOwners = true;
    this.reflectors = [...CLUSTER_KINDS, ...LIVE_OWNER_KINDS].map((kind) => {
      const name = kind.group ? `${kind.name}.${kind.group}` : kind.name;
      const sink = {
        put: (object: ApiObject) => this.put(kind, object),
        delete: (id: string) => this.cluster.put(kind, id, undefined),
        note: (event: string) => this.metrics.watches.inc({ kind: name, event }),
      };
      return new Reflector(client, kind, sink, timing, this.log.child({ kind: name }));
    });
    await Promise.all(this.reflectors.map((reflector) => reflector.run(signal)));
  }

  /** `read` fills an inventory, and nothing is applied unless all of it can be read. Returns its warnings. */
  async push(
    read: (inventory: Inventory) => Promise<void>,
    deletions: readonly { kind: Kind<unknown>; id: string }[] = [],
  ): Promise<string[]> {
    const inventory = new Inventory();
    inventory.objectCount = this.objectsSeen;
    await read(inventory);
    this.objectsSeen = Math.max(this.objectsSeen, inventory.objectCount);
    for (const { kind, id } of deletions) this.cluster.put(kind, id, undefined);
    for (const kind of KINDS) for (const [id, value] of inventory.all(kind)) this.cluster.put(kind, id, value);
    return inventory.warnings.list();
  }

  status(): KindStatus[] {
    if (!this.followsApiServer) {
      return KINDS.map((kind) => ({
        group: kind.group,
        kind: kind.name,
        served: true,
        objects: this.cluster.objects.all(kind).size,
        digest: "",
      }));
    }
    return this.reflectors.map((reflector) => {
      const { kind, served = false, size } = reflector;
      return { group: kind.group, kind: kind.name, served, objects: size, digest: reflector.digest() };
    });
  }

  private put(kind: Kind<unknown>, raw: ApiObject): void {
    const object = new Field(raw);
    const { namespace, name } = raw.metadata;
    const id = kind.namespaced ? `${namespace}/${name}` : name;
    try {
      this.cluster.put(kind, id, kind.read(object, readMeta(object, kind.namespaced, ++this.objectsSeen)));
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      this.log.warn({ kind: kind.name, id, cause: error.message }, "cannot read an object, so it is left out");
      this.metrics.unreadable.inc({ kind: kind.name });
      this.cluster.put(kind, id, undefined);
      const node =
        kind === zoneReportKind
          ? name
          : kind === podKind
            ? object.get("spec").get("nodeName").optionalName()
            : undefined;
      if (node !== undefined) this.cluster.distrust(node, kind, id);
    }
  }
}
