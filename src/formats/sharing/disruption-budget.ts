import type { DisruptionBudget } from "../../model/quota.js";
import { readLabelSelector } from "../core/selectors.js";
import type { Field } from "../field.js";
import type { Kind, Store } from "../kind.js";

export const disruptionBudgetKind: Kind<Omit<DisruptionBudget, "selector"> & Partial<DisruptionBudget>> = {
  group: "policy",
  name: "PodDisruptionBudget",
  namespaced: true,
  read(object, { namespace }) {
    const [spec, status] = [object.get("spec"), object.get("status")];
    const [least, most] = [readShare(spec.get("minAvailable")), readShare(spec.get("maxUnavailable"))];
    // Until its controller has seen it, the status is all zeros.
    const isObserved = status.get("observedGeneration").present || (status.present && !least && !most);
    const stated = status.get("disruptionsAllowed").optionalInteger();
    const allowed = isObserved || !object.get("metadata").get("uid").present ? stated : undefined;
    const fromSpec = (bound: number): number => most?.(bound) ?? bound - (least?.(bound) ?? 0);
    const selector = readLabelSelector(spec.get("selector"));
    return { namespace, ...(selector && { selector }), allowance: (bound) => allowed ?? fromSpec(bound()) };
  },
};

/** A budget without a selector selects nothing. */
export function budgetsIn(store: Store): DisruptionBudget[] {
  return [...store.all(disruptionBudgetKind).values()].flatMap(({ selector, ...budget }) =>
    selector ? { ...budget, selector } : [],
  );
}

/** A count, or a percentage that is rounded up. */
function readShare(field: Field): ((pods: number) => number) | undefined {
  if (!field.present) return undefined;
  const percent = typeof field.value === "string" ? /^(\d{1,3})%$/.exec(field.value)?.[1] : undefined;
  const count = percent === undefined ? field.integer() : 0;
  return (pods) => (percent === undefined ? count : Math.ceil((pods * Number(percent)) / 100));
}
