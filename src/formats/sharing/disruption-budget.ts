import type { DisruptionBudget } from "../../model/quota.js";
import type { Selector } from "../../model/selector.js";
import { readLabelSelector } from "../core/selectors.js";
import type { Field } from "../field.js";
import type { Kind, Store } from "../kind.js";

/** A count of pods, or a percentage of them that is rounded up. */
type Portion = { readonly count: number } | { readonly percent: number };

interface Stated {
  readonly namespace: string;
  readonly selector: Selector | undefined;
  /** By its status, if that can be trusted. */
  readonly allowed: number | undefined;
  readonly minAvailable: Portion | undefined;
  readonly maxUnavailable: Portion | undefined;
}

export const disruptionBudgetKind: Kind<Stated> = {
  group: "policy",
  name: "PodDisruptionBudget",
  namespaced: true,
  read(object, { namespace, uid }) {
    const [spec, status] = [object.get("spec"), object.get("status")];
    const [minAvailable, maxUnavailable] = [
      readPortion(spec.get("minAvailable")),
      readPortion(spec.get("maxUnavailable")),
    ];
    // Until its controller has seen a budget, the status is all zeros.
    const isObserved = status.get("observedGeneration").present || (status.present && !minAvailable && !maxUnavailable);
    const stated = status.get("disruptionsAllowed").optionalInteger();
    const allowed = isObserved || uid === undefined ? stated : undefined;
    return { namespace, selector: readLabelSelector(spec.get("selector")), allowed, minAvailable, maxUnavailable };
  },
};

/** A budget without a selector selects nothing. */
export function budgetsIn(store: Store): DisruptionBudget[] {
  return [...store.all(disruptionBudgetKind).values()].flatMap((stated): DisruptionBudget[] => {
    const { namespace, selector, allowed, minAvailable = { count: 0 }, maxUnavailable } = stated;
    const fromSpec = (bound: number): number =>
      maxUnavailable ? podsIn(maxUnavailable, bound) : bound - podsIn(minAvailable, bound);
    return selector ? [{ namespace, selector, allowance: (bound) => allowed ?? fromSpec(bound()) }] : [];
  });
}

function readPortion(field: Field): Portion | undefined {
  if (!field.present) return undefined;
  const percent = typeof field.value === "string" ? /^(\d{1,3})%$/.exec(field.value)?.[1] : undefined;
  return percent === undefined ? { count: field.integer() } : { percent: Number(percent) };
}

function podsIn(portion: Portion, pods: number): number {
  return "count" in portion ? portion.count : Math.ceil((pods * portion.percent) / 100);
}
