// KAI's and Volcano's Queues.
import { CPU, GPU, MEMORY } from "../../model/quantity.js";
import { columnOf, type Limit, type Queue, titleOf } from "../../model/queue-tree.js";
import type { Field } from "../field.js";
import type { Kind } from "../kind.js";
import { durationIn, limitsOf, weightIn } from "./teams.js";

export const [KAI_QUEUE, VOLCANO_QUEUE] = ["KAI Queue", "Volcano Queue"];
/** The part of a KAI Queue's resource that is used by work which cannot be evicted. It ends at the quota. */
export const NON_PREEMPTIBLE = "for non-preemptible work";

/** KAI counts GPUs, millicores and megabytes. */
const KAI_UNITS = [
  ["gpu", GPU, 1],
  ["cpu", CPU, 1],
  ["memory", MEMORY, 1e6],
] as const;
const KAI_UNLIMITED = -1;
const KAI_DEFAULT_PRIORITY = 100;

const QUEUE = { name: "Queue", namespaced: false, optional: true };

export const kaiQueueKind: Kind<Queue> = {
  ...QUEUE,
  group: "scheduling.run.ai",
  read(object, { name }) {
    const spec = object.get("spec");
    const limits = new Map<string, Limit>();
    for (const [key, resource, unit] of KAI_UNITS) {
      const own = spec.get("resources").get(key);
      const [guarantee, ceiling] = [kaiAmount(own.get("quota")) * unit, kaiAmount(own.get("limit")) * unit];
      limits.set(resource, { guarantee, ceiling, weight: weightIn(own.get("overQuotaWeight")) ?? 0 });
      limits.set(columnOf(resource, NON_PREEMPTIBLE), { ceiling: guarantee });
    }
    return {
      kind: KAI_QUEUE,
      id: name,
      parent: parentIn(spec.get("parentQueue"), KAI_QUEUE),
      limits,
      priority: spec.get("priority").optionalInteger(-(2 ** 31)) ?? KAI_DEFAULT_PRIORITY,
      reclaimAfterMs: durationIn(spec.get("reclaimMinRuntime")),
      preemptAfterMs: durationIn(spec.get("preemptMinRuntime")),
    };
  },
};

export const volcanoQueueKind: Kind<Queue> = {
  ...QUEUE,
  group: "scheduling.volcano.sh",
  read(object, { name }) {
    const [spec, state] = [object.get("spec"), object.get("status").get("state").optionalName() ?? "Open"];
    return {
      kind: VOLCANO_QUEUE,
      id: name,
      parent: parentIn(spec.get("parent"), VOLCANO_QUEUE),
      limits: limitsOf({
        guarantee: spec.get("deserved").amounts(),
        neverLent: spec.get("guarantee").get("resource").amounts(),
        ceiling: spec.get("capability").amounts(),
      }),
      weight: spec.get("weight").optionalInteger() || undefined,
      priority: spec.get("priority").optionalInteger(-(2 ** 31)),
      closed: state === "Open" ? undefined : `its state is ${state}`,
      isShielded: spec.get("reclaimable").present && !spec.get("reclaimable").flag(),
    };
  },
};

/** Every Volcano Queue that names no parent lies below `root`, which a dump may leave out. */
export function volcanoQueuesIn(stored: ReadonlyMap<string, Queue>): Queue[] {
  const root = titleOf({ kind: VOLCANO_QUEUE, id: "root" });
  return [...stored.values()].map((queue) => {
    if (queue.id !== "root" && (queue.parent ?? root) !== root) return queue;
    return { ...queue, parent: queue.id !== "root" && stored.has("root") ? root : undefined };
  });
}

function kaiAmount(field: Field): number {
  const amount = field.present ? field.number() : 0;
  return amount === KAI_UNLIMITED ? Infinity : amount >= 0 ? amount : field.expected("an amount, or -1 for no limit");
}

export function parentIn(field: Field, kind: string): string | undefined {
  const id = field.optionalName();
  return id && titleOf({ kind, id });
}
