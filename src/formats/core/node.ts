import { type Node, type Taint, TAINT_EFFECTS } from "../../model/node.js";
import { CPU } from "../../model/quantity.js";
import type { Field } from "../field.js";
import type { Kind } from "../kind.js";

const NO_TAINTS: readonly Taint[] = [];

export const nodeKind: Kind<Node> = {
  group: "",
  name: "Node",
  namespaced: false,
  read(object, { name, labels }) {
    const [spec, status] = [object.get("spec"), object.get("status")];
    const ready = status
      .get("conditions")
      .items()
      .find((condition) => condition.get("type").value === "Ready");
    // The API server fills in a missing `allocatable` in the same way.
    const allocatable = status.get(status.get("allocatable").present ? "allocatable" : "capacity").amounts();
    return {
      name,
      labels,
      taints: spec.get("taints").present ? spec.get("taints").items().map(readTaint) : NO_TAINTS,
      cordoned: spec.get("unschedulable").flag(),
      ready: !ready || ready.get("status").optionalText()?.toLowerCase() === "true",
      allocatable,
      cpuCapacity: status.get("capacity").get(CPU).optionalQuantity(CPU) ?? allocatable.get(CPU) ?? 0,
      numa: undefined,
    };
  },
};

export function readTaint(taint: Field): Taint {
  return {
    key: taint.get("key").name(),
    value: taint.get("value").optionalText() ?? "",
    effect: taint.get("effect").choice(TAINT_EFFECTS),
  };
}
