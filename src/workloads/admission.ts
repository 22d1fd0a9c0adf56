// The webhooks for PodCliqueSets and ClusterTopologyBindings.
import { isDeepStrictEqual } from "node:util";
import type { Review } from "../controller/admission.js";
import { Field } from "../formats/field.js";
import type { Scaled } from "../formats/workloads/clique-layout.js";
import { InputError } from "../model/errors.js";
import { BINDING, type SetObject } from "./api.js";
import { applyDefaults } from "./defaults.js";
import { define, type Definition, definitionOf } from "./definition.js";
import { known, unique } from "./validation.js";

export function defaultSet({ object }: Review): void {
  applyDefaults(object.get("spec"));
}

export function validate({ kind, object, oldObject }: Review): void {
  if (kind === BINDING.name) {
    const levels = known(object.get("spec"), "levels").get("levels").items();
    for (const key of ["domain", "key"]) unique(levels.map((level) => level.get(key)));
    return;
  }
  const after = immutableFieldsOf(define(object.value as SetObject));
  const old = oldObject.present ? definitionOf(oldObject.mapping() as unknown as SetObject) : "";
  // A set that got in while it was invalid may be fixed in any way.
  if (typeof old === "string") return;
  const before = immutableFieldsOf(old);
  const changed = [...after.keys(), ...before.keys()].find(
    (path) => !isDeepStrictEqual(before.get(path), after.get(path)),
  );
  if (changed) throw new InputError(`spec.template.${changed}: it cannot be changed, added or removed`);
}

/** Returns the values that an update may not change, by path. */
function immutableFieldsOf({ spec: { template }, structure, cliques }: Definition): Map<string, unknown> {
  const parts = new Map<string, unknown>();
  const add = (prefix: string, owner: unknown, keys: string): void => {
    for (const key of keys.split(" "))
      parts.set(prefix + key, key.split(".").reduce((field, step) => field.get(step), new Field(owner)).value);
  };
  const addScaled = (prefix: string, { constraint, minAvailable }: Scaled): void => {
    parts.set(prefix, true).set(`${prefix}.minAvailable`, minAvailable).set(`${prefix}.topologyConstraint`, constraint);
  };
  add("", template, "cliqueStartupType resourceClaimTemplates resourceSharing");
  parts.set("topologyConstraint", structure.constraint);
  for (const clique of [...structure.standalone, ...structure.groups.flatMap((group) => group.cliques)]) {
    addScaled(`cliques[${clique.name}]`, clique);
    add(
      `cliques[${clique.name}].`,
      cliques.get(clique.name),
      "resourceSharing spec.roleName spec.startsAfter spec.podSpec.schedulerName",
    );
  }
  structure.groups.forEach((group, index) => {
    addScaled(`podCliqueScalingGroups[${group.name}]`, group);
    add(
      `podCliqueScalingGroups[${group.name}].`,
      template.podCliqueScalingGroups?.[index],
      "cliqueNames resourceSharing",
    );
  });
  return template.cliqueStartupType.endsWith("InOrder")
    ? parts.set("cliques (their order)", [...cliques.keys()])
    : parts;
}
