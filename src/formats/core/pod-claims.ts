// A pod's references to resource claims and volume claims, and what they come to on the cluster as it is.
import type { AllocatedDevice, Claim } from "../../model/claims.js";
import { getOrCreate } from "../../model/collections.js";
import type { Pod } from "../../model/pod.js";
import { addTo } from "../../model/quantity.js";
import { type Confinement, MAX_RESOURCES, type NodeRules, type NodeTerm, type Shape } from "../../model/shape.js";
import { type Allocation, CLAIM_LIMIT } from "../devices/claim.js";
import { addDeviceNeeds, addExtendedNeeds, asksForClass } from "../devices/needs.js";
import { type Field, isMapping } from "../field.js";
import type { Kind, Store } from "../kind.js";
import { readVolumeClaimSpec, type Volume, type VolumeClaimSpec } from "../storage/kinds.js";
import { addVolumeNeeds } from "../storage/needs.js";

export interface DeviceReference {
  readonly name: string;
  /** For a template, the claim that has been made from it, if any has. */
  readonly claimName: string | undefined;
  readonly templateName: string | undefined;
}

export interface VolumeReference {
  readonly name: string;
  readonly claimName?: string;
  /** For a claim that is made with the pod, unless it exists. */
  readonly template?: VolumeClaimSpec;
  /** The template is a StatefulSet's. */
  readonly isOfSet?: boolean;
}

export interface ClaimReferences {
  readonly devices: readonly DeviceReference[];
  readonly volumes: readonly VolumeReference[];
  /** The claim that a scheduler has made for the pod's extended resources. */
  readonly extended: string | undefined;
}

/** What only a view knows, since it follows reservations and indexes the objects. */
export interface ClaimFacts {
  /** The devices that a reservation has given to a claim which is not allocated yet. */
  promisedTo(claimId: string): Allocation | undefined;
  /** Whether other claims have been allocated what these devices of the claim need. */
  clashes(claimId: string, devices: Allocation["devices"]): boolean;
  /** Why a selector of the filter cannot be evaluated for a free device on some node that meets the rules. */
  faultOf(filter: string, rules: NodeRules): string | undefined;
  /** A pod that has a node and uses the volume claim. */
  userOf(claimId: string): Pod | undefined;
  keptFor(claimId: string): Volume | undefined;
  hasAvailable(className: string): boolean;
  isAttached(volume: string | undefined): boolean;
  /** Some pod waits for a change to the claim of this id. */
  noteAwaited(id: string): void;
}

interface Surroundings {
  readonly store: Store;
  readonly facts?: ClaimFacts | undefined;
  readonly knowsOwners?: boolean | undefined;
  readonly forbiddenKinds?: readonly string[] | undefined;
}

/** Undefined for a pod that has none, as most have. */
export function readClaimReferences(spec: Field, status?: Field): ClaimReferences | undefined {
  const { volumes: listed, resourceClaims } = spec.mapping();
  if (!listed && !resourceClaims && !status?.mapping()["extendedResourceClaimStatus"]) return undefined;
  const isClaiming = (item: unknown): boolean =>
    isMapping(item) && !!(item["persistentVolumeClaim"] ?? item["ephemeral"]);
  const extended = status?.get("extendedResourceClaimStatus").get("resourceClaimName").optionalName();
  if (!resourceClaims && extended === undefined && !(Array.isArray(listed) && listed.some(isClaiming)))
    return undefined;
  const statuses = status?.get("resourceClaimStatuses").items() ?? [];
  const devices = spec
    .get("resourceClaims")
    .items()
    .flatMap((item): DeviceReference[] => {
      const [name, templateName] = [item.get("name").name(), item.get("resourceClaimTemplateName").optionalName()];
      if (templateName === undefined) return [{ name, templateName, claimName: item.get("resourceClaimName").name() }];
      const made = statuses.find((one) => one.get("name").value === name);
      const claimName = made?.get("resourceClaimName").optionalName();
      // A status without a claim says that none was needed.
      return made && claimName === undefined ? [] : [{ name, templateName, claimName }];
    });
  const volumes = spec
    .get("volumes")
    .items()
    .filter(({ value }) => isClaiming(value))
    .map((item): VolumeReference => {
      const [name, claim] = [item.get("name").name(), item.get("persistentVolumeClaim")];
      if (claim.present) return { name, claimName: claim.get("claimName").name() };
      return { name, template: readVolumeTemplate(item.get("ephemeral").get("volumeClaimTemplate")) };
    });
  return { devices, volumes, extended };
}

function readVolumeTemplate(template: Field): VolumeClaimSpec {
  return readVolumeClaimSpec(template.get("spec"), template.get("metadata").get("annotations").labels());
}

/** A StatefulSet's `volumeClaimTemplates` replace the pod's own volumes of their names. */
export function withVolumesOfSet(own: ClaimReferences | undefined, templates: Field): ClaimReferences | undefined {
  const added = templates.items().map((item) => ({
    name: item.get("metadata").get("name").name(),
    template: readVolumeTemplate(item),
    isOfSet: true,
  }));
  if (added.length === 0) return own;
  const kept = (own?.volumes ?? []).filter(({ name }) => !added.some((other) => other.name === name));
  return { devices: own?.devices ?? [], extended: undefined, volumes: [...added, ...kept] };
}

const NONE: ClaimReferences = { devices: [], volumes: [], extended: undefined };
const MAX_VARIANTS = 4096;
const variants = new WeakMap<Shape, Map<string, Shape>>();

/** Undefined for a pod that claims nothing. */
export function needsOf(
  shape: Shape,
  references: ClaimReferences | undefined,
  { id, namespace, nodeName }: Pick<Pod, "id" | "namespace" | "nodeName">,
  surroundings: Surroundings,
): Needs | undefined {
  if (!references && !asksForClass(shape, surroundings.store)) return undefined;
  const { devices, volumes, extended } = references ?? NONE;
  const needs = new Needs(shape, nodeName !== undefined, surroundings);
  addExtendedNeeds(needs, extended && `${namespace}/${extended}`);
  addDeviceNeeds(needs, devices, namespace);
  addVolumeNeeds(needs, volumes, id);
  return needs;
}

/** What one pod's claims add up to. */
export class Needs {
  readonly store: Store;
  readonly facts: ClaimFacts | undefined;
  readonly claims: Claim[] = [];
  /** The devices of the claims that are allocated already. */
  readonly allocated: AllocatedDevice[] = [];
  readonly soleUserOf: string[] = [];
  private readonly confinements: Confinement[] = [];
  private readonly unjudged: string[] = [];
  private readonly requests = new Map<string, number>();
  private readonly usage = new Map<string, number>();
  private readonly columns = new Map<string, string>();

  constructor(
    readonly shape: Shape,
    readonly isBound: boolean,
    private readonly surroundings: Surroundings,
  ) {
    ({ store: this.store, facts: this.facts } = surroundings);
  }

  /** Files without any object of these kinds have left them out. A cluster without one has none. */
  lacks(kinds: readonly Kind<unknown>[]): boolean {
    const { store, knowsOwners, forbiddenKinds = [] } = this.surroundings;
    return knowsOwners
      ? kinds.some(({ name }) => forbiddenKinds.includes(name))
      : kinds.every((kind) => store.all(kind).size === 0);
  }

  leaveOut(rule: string): void {
    this.unjudged.push(rule);
  }

  confine(terms: readonly NodeTerm[], reason: string): void {
    this.confinements.push({ terms, reason });
  }

  /** No node will do until something changes, perhaps the claim of this id. */
  waitFor(id: string | undefined, reason: string): void {
    if (id !== undefined && !this.isBound) this.facts?.noteAwaited(id);
    this.confine([], `node(s) ${reason}`);
  }

  /** Adds to the pod's requests, of a resource that counts the filter's free devices. False if it has too many. */
  request(resource: string, amount: number, filter: string): boolean {
    if (!this.shape.requests.has(resource) && this.shape.requests.size + this.requests.size >= MAX_RESOURCES)
      return false;
    addTo(this.requests, new Map([[resource, amount]]));
    this.columns.set(resource, filter);
    return true;
  }

  use(resource: string, amount: number): void {
    addTo(this.usage, new Map([[resource, amount]]));
  }

  /** Pods whose claims are alike get the same object, so that a gang's pods stay one kind. */
  toShape(): Shape {
    const { shape, isBound, columns, usage, unjudged } = this;
    const [list, confinements, soleUserOf] = isBound ? [[], [], []] : [this.claims, this.confinements, this.soleUserOf];
    const names = list.flatMap(({ name, requests }) => [
      name,
      ...requests.flatMap(({ alternatives }) => alternatives.map((one) => one.name)),
    ]);
    const key =
      list.map((claim) => claim.key).join() +
      JSON.stringify([names, confinements, soleUserOf, unjudged, [...this.requests], [...usage]]);
    const known = getOrCreate(variants, shape, () => new Map<string, Shape>());
    if (known.size > MAX_VARIANTS) known.clear();
    return getOrCreate(known, key, () => {
      const requests = new Map(shape.requests);
      addTo(requests, this.requests);
      return {
        ...shape,
        requests,
        claims: {
          list,
          columns,
          ownRequests: shape.requests,
          usage,
          soleUserOf,
          isPlain: list.length === 0 || this.isPlain(),
        },
        nodeRules: confinements.length > 0 ? { ...shape.nodeRules, confinements } : shape.nodeRules,
        unjudged: [...shape.unjudged, ...unjudged],
      };
    });
  }

  private isPlain(): boolean {
    const [filter, ...others] = this.columns.values();
    const isCounted = ({ requests, constraints, sharedAs }: Claim): boolean =>
      sharedAs === undefined &&
      constraints.length === 0 &&
      requests.every(({ alternatives: [one, more] }) => !more && one && one.filter === filter && !one.isAdmin) &&
      requests.reduce((sum, { alternatives: [one] }) => sum + (one?.count ?? 0), 0) <= CLAIM_LIMIT;
    return others.length === 0 && this.claims.every(isCounted);
  }
}
