// Lists what placement depends on, once, as far as the user may.
import { within } from "../formats/field.js";
import type { Inventory } from "../formats/inventory.js";
import type { Kind } from "../formats/kind.js";
import { CLUSTER_KINDS } from "../formats/kinds.js";
import { ownerKindsToList } from "../formats/workloads/owners.js";
import { InputError, UnreachableError } from "../model/errors.js";
import { hasStatus, type KubeClient } from "./client.js";
import { discover, list, type Resource } from "./resources.js";

/** Without these an answer would be wrong, where without the others some work only waits. */
const ESSENTIAL = ["Node", "Pod", "NodeResourceTopology"];

/** A kind that the user may not list across the cluster is listed in the inventory's namespace, or else left out. */
export async function addCluster(
  inventory: Inventory,
  client: KubeClient,
  onProgress?: (objects: number) => void,
): Promise<void> {
  const { namespace } = inventory;
  const listing = { inventory, client, onProgress };
  const kinds = [...CLUSTER_KINDS, ...ownerKindsToList(inventory.configured)];
  const essential = kinds.filter(({ name }) => ESSENTIAL.includes(name));
  const lacking: string[] = [];
  for (const kind of essential) {
    const forbidden = await addKind(listing, kind);
    if (forbidden) lacking.push(forbidden);
  }
  if (lacking.length > 0) {
    throw new UnreachableError(
      `${client.contextName}: you may not list ${lacking.join(", ")} across the cluster, and no placement is right ` +
        `without them. Ask for the right to list them in a ClusterRole, or give --server to ask a topofit service, ` +
        `which needs no rights of yours.`,
    );
  }

  const [partial, absent] = [new Set<string>(), new Set<string>()];
  for (const kind of kinds.filter((kind) => !essential.includes(kind))) {
    const forbidden = await addKind(listing, kind);
    if (forbidden) (kind.namespaced && !(await addKind(listing, kind, namespace)) ? partial : absent).add(forbidden);
  }
  // Each right is named, where a warning's list of subjects would be cut short.
  const warn = (resources: ReadonlySet<string>, outcome: string): void => {
    if (resources.size > 0)
      inventory.warnings.add(
        `Not allowed to list ${[...resources].join(", ")} ${outcome}; --server needs no such right`,
      );
  };
  warn(partial, `across the cluster, so only those in the namespace ${namespace} count`);
  warn(absent, "at all, so they are left out");
}

interface Listing {
  readonly inventory: Inventory;
  readonly client: KubeClient;
  readonly onProgress: ((objects: number) => void) | undefined;
}

/** If listing is forbidden, returns the resource as `kubectl auth can-i` names it. */
async function addKind(
  { inventory, client, onProgress }: Listing,
  kind: Kind<unknown>,
  namespace?: string,
): Promise<string | undefined> {
  const { signal } = new AbortController();
  let resource: Resource | undefined;
  try {
    resource = await discover(client, { group: kind.group, name: kind.name, namespace }, signal);
    if (!resource) return undefined;
    await list(client, resource, signal, (items) => {
      within(client.contextName, () => items.forEach((item) => inventory.addListed(kind, item)));
      onProgress?.(inventory.objectCount);
    });
    return undefined;
  } catch (error) {
    if (error instanceof InputError) throw error;
    // Every user who is logged in may use discovery, so a refusal there is best told in the server's words.
    if (hasStatus(error, 403) && (resource || !ESSENTIAL.includes(kind.name)))
      return [resource?.path.match(/([^/]+)\?/)?.[1] ?? kind.name, kind.group].filter(Boolean).join(".");
    const { message, code } = error as NodeJS.ErrnoException;
    const hint = hasStatus(error, 401) ? "; log in to the cluster again" : "";
    throw new UnreachableError(`${client.contextName}: cannot list ${kind.name}: ${message || code}${hint}`);
  }
}
