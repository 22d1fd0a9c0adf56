// Startup ordering: which cliques wait for which, and the ServiceAccount with which their pods watch.
import { type Action, BARRIER, create } from "../controller/actions.js";
import type { Mapping } from "../formats/field.js";
import { type ApiKind, controllerOf, referenceTo, SECRET } from "../kube/objects.js";
import { CPU, formatQuantity, MEMORY } from "../model/quantity.js";
import type { Shape } from "../model/shape.js";
import { SERVICE_ACCOUNT, type ContainerSpec, ROLE, ROLE_BINDING, SET, type SetObject } from "./api.js";
import { type Child, childMeta, syncChildren, type Desired } from "./children.js";
import type { Definition } from "./definition.js";
import type { LiveClique, Replica } from "./replica.js";

const TOKEN_ACCOUNT = "topofit.io/token-account-uid";
const INIT_MILLI_CPUS = 900;
/** The memory that Node needs to run the init container. */
const INIT_MIN_BYTES = 128 * 2 ** 20;

function parentNamesOf({ spec: { template } }: Definition, name: string): readonly string[] {
  const position = template.cliques.findIndex((clique) => clique.name === name);
  if (template.cliqueStartupType.endsWith("InOrder"))
    return template.cliques.slice(Math.max(0, position - 1), position).map((clique) => clique.name);
  return template.cliqueStartupType.endsWith("Explicit") ? (template.cliques[position]?.spec.startsAfter ?? []) : [];
}

/** A clique waits only within its own gang: the base gang is scheduled before a scaled one is let go. */
export function parentsOf(replica: Replica, { template, gang, member }: LiveClique): LiveClique[] {
  const names = parentNamesOf(replica.definition, template.name);
  const peers = gang === replica.name ? replica.cliques : (member?.group.replicas[member.index]?.cliques ?? []);
  return names.length > 0 ? peers.filter((other) => other.gang === gang && names.includes(other.template.name)) : [];
}

export function initContainerFor(
  set: SetObject,
  { clique }: LiveClique,
  parents: readonly LiveClique[],
  image: string,
): { container: ContainerSpec; volumes: Mapping[] } {
  const items = [{ path: "namespace", fieldRef: { fieldPath: "metadata.namespace" } }];
  return {
    container: {
      name: "grove-initc",
      image,
      args: ["await-cliques", ...parents.map(({ name, clique }) => `--podcliques=${name}:${clique.minAvailable}`)],
      resources: initResources(clique.template.spec.shape),
      securityContext: {
        allowPrivilegeEscalation: false,
        readOnlyRootFilesystem: true,
        capabilities: { drop: ["ALL"] },
      },
      volumeMounts: [
        { name: "sa-token-secret-vol", mountPath: "/var/run/secrets/kubernetes.io/serviceaccount", readOnly: true },
        { name: "pod-info-vol", mountPath: "/var/grove/pod-info", readOnly: true },
      ],
    },
    volumes: [
      { name: "sa-token-secret-vol", secret: { secretName: tokenNameOf(set) } },
      { name: "pod-info-vol", downwardAPI: { items } },
    ],
  };
}

/**
 * One container without limits would cost a Guaranteed pod its class, and with it its exclusive CPUs. These amounts
 * pin no CPU, add nothing to the pod's requests, and span the zones that its memory will.
 */
function initResources({ exclusive, containers }: Shape): ContainerSpec["resources"] {
  if (!exclusive) return undefined;
  const apps = containers.filter(({ kind }) => kind === "app");
  const most = (resource: string): number => Math.max(...apps.map(({ requests }) => requests.get(resource) ?? 0));
  const limits = {
    [CPU]: formatQuantity(Math.min(most(CPU), INIT_MILLI_CPUS), CPU),
    [MEMORY]: formatQuantity(Math.max(most(MEMORY), INIT_MIN_BYTES), MEMORY),
  };
  return { requests: limits, limits };
}

/** Only a set with a startup order gets a ServiceAccount. */
export function syncServiceAccount(
  set: SetObject,
  definition: Definition,
  existing: (kind: ApiKind) => readonly Child[],
): Action[] {
  if ([...definition.cliques.keys()].every((clique) => parentNamesOf(definition, clique).length === 0)) return [];
  const { name, namespace, uid } = set.metadata;
  const sync = (kind: ApiKind, desired: Desired & Mapping): Action[] =>
    syncChildren(set, kind, [desired], existing(kind), new Set([uid]));
  const roleName = `grove.io:pcs:${name}`;
  const first = [
    ...sync(SERVICE_ACCOUNT, { metadata: childMeta(set, name, "pod-service-account", {}) }),
    ...sync(ROLE, {
      metadata: childMeta(set, roleName, "pod-role", {}),
      rules: [{ apiGroups: [""], resources: ["pods", "pods/status"], verbs: ["get", "list", "watch"] }],
    }),
  ];
  const accountUid = existing(SERVICE_ACCOUNT).find((account) => controllerOf(account)?.uid === uid)?.metadata.uid;
  if (first.length > 0 || accountUid === undefined) return first;
  const binding = sync(ROLE_BINDING, {
    // A token is deleted with its account, so a new account needs a new one.
    metadata: { ...childMeta(set, roleName, "pod-role-binding", {}), annotations: { [TOKEN_ACCOUNT]: accountUid } },
    roleRef: { apiGroup: ROLE.group, kind: ROLE.name, name: roleName },
    subjects: [{ kind: SERVICE_ACCOUNT.name, name, namespace }],
  });
  // The operator may read no Secret, so the binding that comes after the token stands for it.
  const metadata = {
    ...childMeta(set, tokenNameOf(set), "pod-sa-token-secret", {}),
    annotations: { "kubernetes.io/service-account.name": name },
  };
  const token = { metadata, type: "kubernetes.io/service-account-token" };
  return binding.length > 0
    ? [{ ...create(SECRET, token, referenceTo(SET, set)), mayExist: true }, BARRIER, ...binding]
    : [];
}

function tokenNameOf({ metadata }: SetObject): string {
  return `${metadata.name}-ic-sat`;
}
