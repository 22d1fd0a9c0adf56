import type { Field, Mapping } from "../formats/field.js";

/** Changes the spec in place. */
export function applyDefaults(spec: Field): void {
  const template = spec.get("template");
  fill(spec, { replicas: 0, updateStrategy: {} });
  fill(spec.get("updateStrategy"), { type: "RollingRecreate" });
  fill(template, { cliqueStartupType: "CliqueStartupTypeAnyOrder", terminationDelay: "4h", headlessServiceConfig: {} });
  fill(template.get("headlessServiceConfig"), { publishNotReadyAddresses: true });
  for (const clique of template.get("cliques").items()) {
    const own = clique.get("spec");
    // `replicas` is defaulted first, since the two minimums follow it.
    const replicas = own.get("replicas").optionalInteger() || 1;
    if (own.present) Object.assign(own.mapping(), { replicas });
    fill(own, { minAvailable: replicas });
    fill(own.get("autoScalingConfig"), { minReplicas: replicas });
    fill(own.get("podSpec"), { restartPolicy: "Always", terminationGracePeriodSeconds: 30 });
  }
  for (const group of template.get("podCliqueScalingGroups").items()) {
    fill(group, { replicas: 1, minAvailable: 1 });
    fill(group.get("scaleConfig"), { minReplicas: group.get("replicas").value });
  }
}

function fill(owner: Field, defaults: Mapping): void {
  for (const [key, value] of Object.entries(owner.present ? defaults : {}))
    if (!owner.get(key).present) Object.assign(owner.mapping(), { [key]: value });
}
