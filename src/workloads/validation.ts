// What a PodCliqueSet must meet, beyond what a dry run needs. The set has its defaults by now.
import { DEFAULT_SCHEDULER } from "../formats/core/pod.js";
import { rejectUnknown } from "../formats/core/selectors.js";
import type { Field } from "../formats/field.js";

/** This limit keeps a pod's hostname, with two indexes and their dashes, within 63 characters. */
const MAX_NAMES_LENGTH = 45;
const NAME = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/;
const STARTUP_TYPES = ["AnyOrder", "InOrder", "Explicit"].map((type) => `CliqueStartupType${type}`);
const UNIT_MS: Readonly<Record<string, number>> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3,
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
};

export function validateSet(set: Field, name: string): void {
  const spec = known(set.get("spec"), "replicas updateStrategy template");
  const template = known(
    spec.get("template"),
    "cliques podCliqueScalingGroups cliqueStartupType terminationDelay priorityClassName headlessServiceConfig topologyConstraint resourceClaimTemplates resourceSharing",
  );
  const [cliques, groups] = [template.get("cliques").items(), template.get("podCliqueScalingGroups").items()];
  if (!/^[a-z]/.test(name) || !NAME.test(name))
    set
      .get("metadata")
      .get("name")
      .fail("its Services are named after it, so it must start with a letter and have no dots");
  spec.get("replicas").integer();
  known(spec.get("updateStrategy"), "type").get("type").choice(["RollingRecreate", "OnDelete"]);
  known(template.get("headlessServiceConfig"), "publishNotReadyAddresses").get("publishNotReadyAddresses").flag();
  delayOf(template.get("terminationDelay"));
  unique(cliques.map((clique) => clique.get("spec").get("roleName")));
  for (const owners of [cliques, groups, template.get("resourceClaimTemplates").items()])
    unique(owners.map((owner) => label(owner.get("name"))));
  // An autoscaler has the name of what it scales.
  const autoscaled = [
    ...cliques.filter((clique) => clique.get("spec").get("autoScalingConfig").present),
    ...groups.filter((group) => group.get("scaleConfig").present),
  ];
  unique(autoscaled.map((owner) => owner.get("name")));
  for (const claim of template.get("resourceClaimTemplates").items()) {
    const requests = known(claim, "name templateSpec").get("templateSpec").get("spec").get("devices").get("requests");
    if (requests.items().length === 0) requests.expected("at least one request");
  }

  const groupOf = new Map(
    groups.flatMap((group) =>
      group
        .get("cliqueNames")
        .texts()
        .map((clique) => [clique, group.get("name").name()]),
    ),
  );
  for (const clique of cliques) validateClique(clique, name, groupOf.get(clique.get("name").name()));
  for (const group of groups) {
    known(group, "name cliqueNames replicas minAvailable scaleConfig annotations topologyConstraint resourceSharing");
    if (group.get("cliqueNames").items().length === 0) group.get("cliqueNames").expected("at least one clique");
    validateScaling(group, group.get("scaleConfig"));
    validateSharing(group, { childCliqueNames: group.get("cliqueNames").texts() });
  }
  const namesOf = (owners: readonly Field[]): string[] => owners.map((owner) => owner.get("name").name());
  validateSharing(template, { childCliqueNames: namesOf(cliques), childScalingGroupNames: namesOf(groups) });
  for (const owner of [template, ...cliques, ...groups]) validateConstraint(owner.get("topologyConstraint"));
  for (const owner of [set.get("metadata"), ...cliques, ...groups]) {
    const group = owner.get("annotations").get("grove.io/mnnvl-group");
    if (group.present && group.value !== "none") group.fail("ComputeDomains are not supported");
  }
  const [first, ...others] = cliques.map((clique) => clique.get("spec").get("podSpec").get("schedulerName"));
  const schedulerOf = (field: Field | undefined): string => field?.optionalName() ?? DEFAULT_SCHEDULER;
  others.find((other) => schedulerOf(other) !== schedulerOf(first))?.fail("all cliques need the same scheduler");
  if (template.get("cliqueStartupType").choice(STARTUP_TYPES).endsWith("Explicit")) validateOrder(cliques);
}

/** A duration as Go writes it, in milliseconds. */
export function delayOf(field: Field): number {
  const text = field.optionalText() ?? "";
  const parts = [...text.matchAll(/(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|ms|s|m|h)/gy)];
  const ms = parts.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * (UNIT_MS[unit] ?? NaN), 0);
  return ms > 0 && parts.map(([part]) => part).join("") === text
    ? ms
    : field.expected("a duration above zero, such as 30s or 4h");
}

function validateClique(clique: Field, set: string, group: string | undefined): void {
  known(clique, "name labels annotations topologyConstraint resourceSharing spec");
  const spec = known(clique.get("spec"), "roleName podSpec replicas minAvailable startsAfter autoScalingConfig");
  const pod = spec.get("podSpec");
  if (set.length + (group?.length ?? 0) + clique.get("name").name().length > MAX_NAMES_LENGTH)
    clique.get("name").fail(`with the names of its set and group, it is longer than ${MAX_NAMES_LENGTH} characters`);
  if (group && spec.get("autoScalingConfig").present)
    spec.get("autoScalingConfig").fail("a clique in a scaling group is scaled with the group");
  validateScaling(spec, spec.get("autoScalingConfig"));
  validateSharing(clique, undefined);
  spec.get("startsAfter").texts();
  for (const key of ["nodeName", "topologySpreadConstraints"])
    if (pod.get(key).present) pod.get(key).fail("it is not supported in a clique");
  pod.get("restartPolicy").choice(["Always"]);
  for (const key of ["volumes", "schedulingGates"]) for (const item of pod.get(key).items()) item.get("name").name();
  for (const container of [...pod.get("initContainers").items(), ...pod.get("containers").items()]) {
    unique(
      container
        .get("env")
        .items()
        .map((variable) => variable.get("name")),
    );
    container.get("resources").get("claims").items();
  }
}

function validateScaling(counts: Field, scaling: Field): void {
  const replicas = counts.get("replicas").integer(1);
  if (!scaling.present) return;
  const least = known(scaling, "minReplicas maxReplicas metrics")
    .get("minReplicas")
    .integer(counts.get("minAvailable").integer());
  scaling.get("maxReplicas").integer(Math.max(least, replicas));
}

function validateSharing(owner: Field, children: Readonly<Record<string, readonly string[]>> | undefined): void {
  for (const sharing of owner.get("resourceSharing").items()) {
    label(known(sharing, `name namespace scope${children ? " filter" : ""}`).get("name"));
    sharing.get("scope").choice(["AllReplicas", "PerReplica"]);
    const filter = known(sharing.get("filter"), Object.keys(children ?? {}).join(" "));
    const named = Object.entries(children ?? {}).flatMap(([key, names]) =>
      filter
        .get(key)
        .items()
        .map((name) => name.choice(names)),
    );
    if (filter.present && named.length === 0) filter.fail("it names no child");
  }
}

function validateConstraint(constraint: Field): void {
  const pack = known(known(constraint, "topologyName pack packDomain").get("pack"), "required preferred");
  if (pack.get("required").present && constraint.get("packDomain").present)
    constraint.get("packDomain").fail("it cannot go with pack.required");
  if (
    constraint.present &&
    ![pack.get("required"), pack.get("preferred"), constraint.get("packDomain")].some(({ present }) => present)
  )
    pack.expected("required or preferred");
}

function validateOrder(cliques: readonly Field[]): void {
  const waiting = new Map(cliques.map((clique) => [clique.get("name").name(), clique.get("spec").get("startsAfter")]));
  for (const parents of waiting.values()) unique(parents.items());
  for (const parents of waiting.values()) for (const parent of parents.items()) parent.choice([...waiting.keys()]);
  for (let before = Infinity; waiting.size < before;) {
    before = waiting.size;
    for (const [name, parents] of waiting)
      if (!parents.texts().some((parent) => waiting.has(parent))) waiting.delete(name);
  }
  for (const parents of waiting.values())
    parents.fail(`these cliques wait for each other: ${[...waiting.keys()].join(", ")}`);
}

export function known(field: Field, keys: string): Field {
  rejectUnknown(field, keys.split(" "));
  return field;
}

export function unique(names: readonly Field[]): void {
  const seen = new Set<string>();
  for (const name of names) if (seen.size === seen.add(name.name()).size) name.fail(`${name.name()} is there twice`);
}

function label(name: Field): Field {
  return NAME.test(name.name()) ? name : name.expected("lower-case letters, digits and dashes");
}
