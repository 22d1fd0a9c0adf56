// What a pod's volumes ask of a node, by the rules of kube-scheduler's four volume plugins.
import { sharedAs, simpleClaim } from "../../model/claims.js";
import { compareText } from "../../model/collections.js";
import { labelOf, type Requirement } from "../../model/selector.js";
import type { Confinement, NodeTerm } from "../../model/shape.js";
import { filterText } from "../claim-filter.js";
import { termForNode } from "../core/node-rules.js";
import type { Needs, VolumeReference } from "../core/pod-claims.js";
import type { Store } from "../kind.js";
import * as storage from "./kinds.js";

const STORAGE_KINDS = [storage.volumeClaimKind, storage.volumeKind, storage.storageClassKind] as const;
const NO_PROVISIONER = "kubernetes.io/no-provisioner";
/** What a pod awaits when it lacks storage capacity. No object has such an id. */
export const CAPACITY = " capacity";

/** Each current label with the beta one that it has replaced. */
const ZONE_KEYS = ["zone", "region"].map(
  (level) => [`topology.kubernetes.io/${level}`, `failure-domain.beta.kubernetes.io/${level}`] as const,
);

export function addVolumeNeeds(needs: Needs, references: readonly VolumeReference[], podId: string): void {
  const { store } = needs;
  if (references.length > 0 && needs.lacks(STORAGE_KINDS)) return needs.leaveOut("persistent volume claims");
  const seen = new Set<string>();
  for (const reference of references) {
    const [id, { name, template }] = [volumeClaimId(reference, podId), reference];
    const claim = store.all(storage.volumeClaimKind).get(id) ?? template;
    if (seen.size === seen.add(id).size) continue;
    if (!claim) needs.waitFor(id, `could not serve volume ${name}: PersistentVolumeClaim ${id} is not found`);
    else addVolume(needs, name, id, claim, template !== undefined);
  }
}

/** A claim that is made from a template is named after its pod. */
export function volumeClaimId({ name, claimName, isOfSet }: VolumeReference, podId: string): string {
  const [namespace, pod] = podId.split("/");
  return `${namespace}/${claimName ?? (isOfSet ? `${name}-${pod}` : `${pod}-${name}`)}`;
}

function addVolume(needs: Needs, name: string, id: string, claim: storage.VolumeClaim, isPrivate: boolean): void {
  const { store, facts } = needs;
  const refuse = (cause: string): void => needs.waitFor(id, `could not serve volume ${name}: its claim ${cause}`);
  if (claim.fault !== undefined && !needs.isBound) return refuse(claim.fault);
  const user = needs.isBound ? undefined : facts?.userOf(id);
  if (claim.accessModes.includes("ReadWriteOncePod") && !isPrivate) {
    if (user) return refuse(`is ReadWriteOncePod, and ${user.id} uses it`);
    needs.soleUserOf.push(id);
  }
  const isForMany = claim.accessModes.some((mode) => mode.endsWith("Many"));
  const attach = (driver: string | undefined): void => {
    if (driver === undefined || !store.derived(storage.csiNodeKind, limitedDrivers).has(driver)) return;
    const attachment = simpleClaim("attachment", driver, filterText({ type: "attachment", driver }));
    // Naming the volume makes a pod unlike its siblings, so that is left out where sharing is unlikely.
    const isNamed = needs.isBound || isForMany || user !== undefined || facts?.isAttached(claim.volumeName);
    needs.claims.push(isNamed ? sharedAs(attachment, `attachment ${id}`) : attachment);
  };

  const volume = claim.isBound ? store.all(storage.volumeKind).get(claim.volumeName ?? "") : facts?.keptFor(id);
  if (volume) {
    confineTo(needs, name, volume);
    return attach(volume.driver);
  }
  if (claim.volumeName !== undefined)
    return refuse(
      `names the volume ${claim.volumeName}, ${claim.isBound ? "which is not found" : "but is not bound yet"}`,
    );
  const className = claim.className ?? store.derived(storage.storageClassKind, defaultClass)?.name ?? "";
  const storageClass = store.all(storage.storageClassKind).get(className);
  if (!storageClass?.waitsForPod) {
    // The claim of a template is made with its pod, and then bound at once, in a place that nobody can foresee.
    if (isPrivate && storageClass && !store.all(storage.volumeClaimKind).has(id))
      return needs.leaveOut(`volume ${name}, whose StorageClass binds at once,`);
    return refuse(
      storageClass || !className
        ? "is not bound, and does not wait for a pod"
        : `has the StorageClass ${className}, which is not found`,
    );
  }

  const provisioning = provisioningOf(needs, name, storageClass, claim.size);
  if (claim.selectedNode !== undefined)
    needs.confine([termForNode(claim.selectedNode)], `node(s) were not the one selected for volume ${name}`);
  else if (user?.nodeName !== undefined && !isForMany)
    needs.confine([termForNode(user.nodeName)], `node(s) were not the one selected for volume ${name}`);
  const hasChoice = claim.selectedNode === undefined && !!facts?.hasAvailable(className);
  if (!hasChoice) for (const { terms, reason } of provisioning) needs.confine(terms, reason);
  if (hasChoice) {
    const { size, accessModes, volumeMode, selector } = claim;
    const where = provisioning.map(({ terms }) => ({ terms, reason: "" }));
    const filter = filterText({
      type: "volume",
      className,
      size,
      accessModes,
      volumeMode,
      selector,
      provisioning: where,
    });
    const choice = simpleClaim("volume", name, filter);
    needs.claims.push(isPrivate ? choice : sharedAs(choice, `volume ${id}`));
  }
  attach(storageClass.provisioner);
}

function confineTo(needs: Needs, name: string, { affinity, labels }: storage.Volume): void {
  if (affinity) needs.confine(affinity, `node(s) had volume node affinity conflict for volume ${name}`);
  const unlabelled = termOf(ZONE_KEYS.flat().map((key) => ({ key, operator: "DoesNotExist", values: [] })));
  for (const [current, beta] of ZONE_KEYS) {
    for (const key of [current, beta]) {
      const values = labelOf(labels, key)
        ?.split("__")
        .map((value) => value.trim());
      if (!values) continue;
      const terms = [unlabelled, termOf([{ key, operator: "In", values }])];
      if (key === beta)
        terms.push(
          termOf([
            { key, operator: "DoesNotExist", values: [] },
            { key: current, operator: "In", values },
          ]),
        );
      needs.confine(terms, `node(s) had no available volume zone for volume ${name}`);
    }
  }
}

/** The nodes for which a volume could be made. */
function provisioningOf(needs: Needs, name: string, storageClass: storage.StorageClass, size: number): Confinement[] {
  const { provisioner, topologies } = storageClass;
  const reason = `node(s) didn't find available persistent volumes to bind for volume ${name}`;
  if (provisioner === NO_PROVISIONER) return [{ terms: [], reason }];
  const allowed = topologies ? [{ terms: topologies, reason }] : [];
  if (!needs.store.all(storage.csiDriverKind).get(provisioner)?.tracksCapacity) return allowed;
  needs.facts?.noteAwaited(CAPACITY);
  const roomy = selectorsWithRoom(needs.store, storageClass.name, size);
  if (roomy.some((selector) => selector.length === 0)) return allowed;
  return [
    ...allowed,
    { terms: roomy.map(termOf), reason: `node(s) did not have enough free storage for volume ${name}` },
  ];
}

function selectorsWithRoom(store: Store, className: string, size: number): (readonly Requirement[])[] {
  return [...store.all(storage.storageCapacityKind).values()].flatMap((capacity) =>
    capacity.className === className && capacity.size >= size && capacity.nodes ? [capacity.nodes] : [],
  );
}

function termOf(labels: readonly Requirement[]): NodeTerm {
  return { labels, name: [] };
}

/** Of several default classes the newest counts. */
function defaultClass(classes: ReadonlyMap<string, storage.StorageClass>): storage.StorageClass | undefined {
  return [...classes.values()]
    .filter(({ isDefault }) => isDefault)
    .sort((a, b) => (a.createdMs === b.createdMs ? 0 : b.createdMs - a.createdMs) || compareText(a.name, b.name))[0];
}

function limitedDrivers(nodes: ReadonlyMap<string, ReadonlyMap<string, number>>): Set<string> {
  return new Set([...nodes.values()].flatMap((limits) => [...limits.keys()]));
}
