import { isPending } from "../model/pod.js";
import { labelOf } from "../model/selector.js";
import { limitRangeKind } from "./core/classes.js";
import { readSharedGpus, withShareEstimated } from "./core/gpu-share.js";
import { asKoordinatorAligns } from "./core/koordinator-zones.js";
import { type Member, OWNER_MARK, type PodObject, type Template } from "./core/pod.js";
import { asksForGang, type Context } from "./gangs/format.js";
import type { Meta } from "./meta.js";
import { readPlacement } from "./placement-annotation.js";

/** The pod as admission would leave it. Warns of every hard rule of a pending pod that cannot be judged. */
export function toMember(
  template: Template & Partial<Pick<PodObject, "startedMs" | "hasOwnGate">>,
  meta: Meta,
  replica: number,
  { classes, warnings, store }: Context,
): Member {
  const { id, namespace, terminating, createdMs, position, owner } = meta;
  const { labels, annotations, spec, nodeName, nativeGroup } = template;
  const stored = meta.uid !== undefined;
  const shape = asKoordinatorAligns(withShareEstimated(classes.shapeOf(spec, stored, id), store), store);
  const priority = classes.priorityOf(spec, id);
  const placement = readPlacement(annotations);
  const isAnnotated = asksForGang(annotations);
  const pod = {
    id,
    namespace,
    labels,
    annotations,
    shape,
    nodeName,
    terminating,
    priority,
    preempts: classes.preempts(spec),
    startedMs: template.startedMs,
    deadlineMs: spec.deadlineMs,
    zones: nodeName === undefined ? undefined : placement?.zones,
    sharedGpus: nodeName === undefined || !shape.gpuShare ? undefined : readSharedGpus(labels, annotations),
    priorityClassName: spec.priorityClassName,
    isStored: stored,
    createdMs,
    position,
    replica,
    owner,
    nativeGroup,
    asksForGang: isAnnotated,
    followsOwner:
      isAnnotated || !!template.hasOwnGate || placement !== undefined || labelOf(annotations, OWNER_MARK) !== undefined,
  };
  if (!isPending(pod)) return pod;

  if (spec.shape.fault !== undefined) warnings.add("A pod that cannot be read is not placed, nor is its gang", id);
  for (const rule of shape.unjudged) warnings.add(`Placement does not check the ${rule} of`, id);
  for (const limited of stored ? [] : store.all(limitRangeKind).values()) {
    if (limited === namespace) warnings.add("The defaults of its namespace's LimitRange are not applied to", id);
  }
  return pod;
}
