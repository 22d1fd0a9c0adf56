import type { Inventory } from "../formats/inventory.js";
import { CLUSTER_KINDS } from "../formats/kinds.js";
import { Field, within } from "../formats/field.js";
import type { Kind } from "../formats/kind.js";
import { readMeta } from "../formats/meta.js";
import { LIVE_OWNER_KINDS } from "../formats/workloads/owners.js";
import { InputError, UnreachableError } from "../model/errors.js";
import { hasStatus, KubeClient } from "./client.js";
import { discover, list } from "./resources.js";

/** Without these an answer would be wrong, where without the others some work only waits. */
const ESSENTIAL = ["Node", "Pod", "NodeResourceTopology"];

/** Lists what placement depends on, once. */
export async function addCluster(
  inventory: Inventory,
  kubeconfig: string,
  onProgress?: (objects: number) => void,
): Promise<void> {
  const client = await KubeClient.connect(kubeconfig);
  const { signal } = new AbortController();
  for (const kind of [...CLUSTER_KINDS, ...LIVE_OWNER_KINDS]) {
    try {
      const resource = await discover(client, kind, signal);
      if (!resource) continue;
      await list(client, resource, signal, (items) => {
        if (CLUSTER_KINDS.includes(kind))
          within(kubeconfig, () => inventory.add(items, { apiVersion: resource.apiVersion, kind: kind.name }));
        else
          for (const item of items)
            within(`${kubeconfig}: ${kind.name} ${item.metadata.name}`, () =>
              addOwner(inventory, kind, new Field(item)),
            );
        onProgress?.(inventory.objectCount);
      });
    } catch (error) {
      if (error instanceof InputError) throw error;
      if (hasStatus(error, 403) && !ESSENTIAL.includes(kind.name))
        inventory.warnings.add("Not allowed to list, so left out", `${kind.name}.${kind.group}`);
      else
        throw new UnreachableError(
          `${kubeconfig}: cannot list ${kind.name}: ${error instanceof Error ? error.message : String(error)}`,
        );
    }
  }
}

function addOwner(inventory: Inventory, kind: Kind<unknown>, object: Field): void {
  const meta = readMeta(object, true, inventory.objectCount);
  inventory.put(kind, meta.id, kind.read(object, meta));
}
