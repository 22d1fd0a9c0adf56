// A pod's host ports, pod affinity and spread constraints.
import type { HostPort, PodRules, PodSelection, Spread } from "../../model/shape.js";
import type { Field } from "../field.js";
import { PREFERRED, REQUIRED } from "./node-rules.js";
import { readLabelSelector, rejectUnknown } from "./selectors.js";

/** `running` are the containers that keep their ports: sidecars and app containers. */
export function readPodRules(spec: Field, running: readonly Field[]): PodRules | undefined {
  const [near, apart] = [spec.get("affinity").get("podAffinity"), spec.get("affinity").get("podAntiAffinity")];
  for (const affinity of [near, apart]) rejectUnknown(affinity, [REQUIRED, PREFERRED]);
  const hostNetwork = spec.get("hostNetwork").flag();
  const rules: PodRules = {
    ports: running.flatMap((container) =>
      container
        .get("ports")
        .items()
        .flatMap((port) => readPort(port, hostNetwork)),
    ),
    affinity: near.get(REQUIRED).items().map(readSelection),
    antiAffinity: apart.get(REQUIRED).items().map(readSelection),
    preferences: [...readPreferences(near, 1), ...readPreferences(apart, -1)],
    spreads: spec.get("topologySpreadConstraints").items().map(readSpread),
  };
  const { ports, affinity, antiAffinity, preferences, spreads } = rules;
  return [ports, affinity, antiAffinity, preferences, spreads].some((list) => list.length > 0) ? rules : undefined;
}

function readPort(item: Field, hostNetwork: boolean): HostPort[] {
  const stated = item.get("hostPort").optionalInteger(0, 65535);
  const port = stated || (hostNetwork ? item.get("containerPort").optionalInteger(0, 65535) : undefined);
  if (!port) return [];
  const address = item.get("hostIP").optionalName();
  const protocol = item.get("protocol").optionalChoice(["TCP", "UDP", "SCTP"]) ?? "TCP";
  return [{ protocol, port, address: address === "0.0.0.0" ? undefined : address }];
}

function readSelection(term: Field): PodSelection {
  return {
    selector: readLabelSelector(term.get("labelSelector")),
    matchLabelKeys: term.get("matchLabelKeys").texts(),
    mismatchLabelKeys: term.get("mismatchLabelKeys").texts(),
    namespaces: term.get("namespaces").texts(),
    namespaceSelector: readLabelSelector(term.get("namespaceSelector")),
    topologyKey: term.get("topologyKey").name(),
  };
}

function readPreferences(affinity: Field, sign: number): PodRules["preferences"] {
  return affinity
    .get(PREFERRED)
    .items()
    .map((item) => ({
      weight: sign * item.get("weight").integer(0, 100),
      term: readSelection(item.get("podAffinityTerm")),
    }));
}

function readSpread(constraint: Field): Spread {
  const policy = (name: string): string | undefined => constraint.get(name).optionalChoice(["Honor", "Ignore"]);
  return {
    ...readSelection(constraint),
    hard: constraint.get("whenUnsatisfiable").optionalChoice(["DoNotSchedule", "ScheduleAnyway"]) !== "ScheduleAnyway",
    maxSkew: constraint.get("maxSkew").integer(1),
    minDomains: constraint.get("minDomains").optionalInteger(1) ?? 1,
    honoursNodeAffinity: policy("nodeAffinityPolicy") !== "Ignore",
    honoursTaints: policy("nodeTaintsPolicy") === "Honor",
  };
}
