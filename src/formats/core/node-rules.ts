// A pod's selectors, node affinity and tolerations.
import { TAINT_EFFECTS } from "../../model/node.js";
import { selectorOf } from "../../model/selector.js";
import type { NodeRules, NodeTerm, Toleration } from "../../model/shape.js";
import type { Field } from "../field.js";
import { readRequirements, rejectUnknown } from "./selectors.js";

export const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";
export const PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution";

export function readNodeRules(spec: Field): NodeRules {
  rejectUnknown(spec.get("affinity"), ["nodeAffinity", "podAffinity", "podAntiAffinity"]);
  const affinity = spec.get("affinity").get("nodeAffinity");
  rejectUnknown(affinity, [REQUIRED, PREFERRED]);
  return {
    selector: selectorOf(spec.get("nodeSelector").labels()),
    required: readNodeSelector(affinity.get(REQUIRED)),
    preferred: affinity
      .get(PREFERRED)
      .items()
      .map((item) => ({ weight: item.get("weight").integer(0, 100), term: readTerm(item.get("preference")) })),
    tolerations: readTolerations(spec.get("tolerations")),
  };
}

export function readNodeSelector(selector: Field): NodeTerm[] | undefined {
  return selector.present ? selector.get("nodeSelectorTerms").items().map(readTerm) : undefined;
}

export function termForNode(name: string): NodeTerm {
  return { labels: [], name: [{ key: "metadata.name", operator: "In", values: [name] }] };
}

function readTerm(term: Field): NodeTerm {
  rejectUnknown(term, ["matchExpressions", "matchFields"]);
  for (const item of term.get("matchFields").items()) item.get("key").choice(["metadata.name"]);
  return {
    labels: readRequirements(term.get("matchExpressions")),
    name: readRequirements(term.get("matchFields"), ["In", "NotIn"]),
  };
}

export function readTolerations(list: Field): Toleration[] {
  return list.items().flatMap((item) => {
    const operator = item.get("operator").optionalChoice(["Equal", "Exists", "Lt", "Gt"]) ?? "Equal";
    // Comparisons are behind a feature gate, and tolerate nothing where it is off.
    if (operator === "Lt" || operator === "Gt") return [];
    return {
      key: item.get("key").optionalText() ?? "",
      value: operator === "Exists" ? undefined : (item.get("value").optionalText() ?? ""),
      effect: item.get("effect").optionalChoice(TAINT_EFFECTS),
    };
  });
}
