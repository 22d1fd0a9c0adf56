// Where the service's objects come from: an API server's watches, or clients that push them.
import type { Logger } from "pino";
import { Field } from "../formats/field.js";
import { Inventory } from "../formats/inventory.js";
import type { Kind } from "../formats/kind.js";
import { CLUSTER_KINDS, KINDS } from "../formats/kinds.js";
import { readMeta } from "../formats/meta.js";
import { readObject, type Reading } from "../formats/reading.js";
import { ownerKindsToList } from "../formats/workloads/owners.js";
import type { KindStatus } from "../generated/topofit/v1/service.js";
import type { KubeClient } from "../kube/client.js";
import { Reflector, type Timing } from "../kube/reflector.js";
import type { ApiObject } from "../kube/objects.js";
import { InputError } from "../model/errors.js";
import { changesIn } from "../state/batch.js";
import { put } from "../state/change.js";
import type { ClusterView } from "../state/view.js";
import type { Metrics } from "./metrics.js";

export class Feed {
  /** Numbers the objects, which is what orders those of equal age. */
  objectsSeen = 0;
  private reflectors: Reflector[] = [];

  constructor(
    private readonly view: ClusterView,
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
    this.view.knowsOwners = true;
    this.reflectors = [...CLUSTER_KINDS, ...ownerKindsToList(this.view.settings.kinds)].map((kind) => {
      const name = kind.group ? `${kind.name}.${kind.group}` : kind.name;
      const sink = {
        put: (object: ApiObject) => this.put(kind, object),
        delete: (id: string) => this.view.apply(put(kind, id, undefined)),
        forbid: () => {
          this.view.forbiddenKinds = this.reflectors.flatMap(({ forbidden, kind }) => (forbidden ? kind.name : []));
        },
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
    const inventory = new Inventory(undefined, this.view.settings.kinds);
    inventory.objectCount = this.objectsSeen;
    await read(inventory);
    this.objectsSeen = Math.max(this.objectsSeen, inventory.objectCount);
    this.view.applyAll([...deletions.map(({ kind, id }) => put(kind, id, undefined)), ...changesIn(inventory)]);
    return inventory.warnings.list();
  }

  status(): KindStatus[] {
    if (!this.followsApiServer) {
      return KINDS.filter(({ name }) => name !== "").map((kind) => ({
        group: kind.group,
        kind: kind.name,
        served: true,
        objects: this.view.objects.all(kind).size,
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
    let reading: Reading<unknown>;
    try {
      reading = readObject(kind, object, readMeta(object, kind.namespaced, ++this.objectsSeen));
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      reading = { value: undefined, fault: error.message };
    }
    const { value, fault } = reading;
    if (fault !== undefined) {
      const outcome = value === undefined ? "it is left out" : "only a part of it counts";
      this.log.warn({ kind: kind.name, id, cause: fault }, `cannot read an object, so ${outcome}`);
      this.metrics.unreadable.inc({ kind: kind.name });
    }
    this.view.apply(put(kind, id, value));
  }
}
