import { isPending } from "../model/pod.js";
import { labelOf } from "../model/selector.js";
import type { Shape } from "../model/shape.js";
import { priorityClassKind, runtimeClassKind } from "./core/classes.js";
import { withGkeTolerations } from "./core/gke.js";
import { readSharedGpus, withShareEstimated } from "./core/gpu-share.js";
import { asKoordinatorAligns } from "./core/koordinator-zones.js";
import { limitRangeKind, withLimitRanges } from "./core/limit-range.js";
import { zoneReportKind } from "./core/node-resource-topology.js";
import { needsOf } from "./core/pod-claims.js";
import { type Member, OWNER_MARK, type PodObject, type Template } from "./core/pod.js";
import { asksForGang, type Context } from "./gangs/format.js";
import type { Kind } from "./kind.js";
import type { Meta } from "./meta.js";
import { readPlacement } from "./placement-annotation.js";
import { type Admission, KUEUE_GATE, PRIORITY_CLASS, QUEUE_NAME } from "./sharing/kueue.js";

/** When one of these changes, so may what a bound pod holds if no API server has stored it. */
export const ADMISSION_KINDS: readonly Kind<unknown>[] = [priorityClassKind, runtimeClassKind, limitRangeKind];

type Source = Template & Partial<Pick<PodObject, "startedMs" | "hasOwnGate" | "gate">>;

/** The pod as admission would leave it. Warns of every hard rule of a pending pod that cannot be judged. */
export function toMember(template: Source, meta: Meta, replica: number, context: Context): Member {
  const { classes, warnings, store } = context;
  const { id, namespace, terminating, createdMs, position, owner } = meta;
  const { labels, annotations, spec, nodeName, nativeGroup, references } = template;
  const created = createdShape(template, meta, context);
  const admission = admissionOf(created, template, meta, context);
  const own = asKoordinatorAligns(withShareEstimated(admission?.shape ?? created, store), store);
  const needs = needsOf(own, references, { id, namespace, nodeName }, context);
  const shape = needs?.toShape() ?? own;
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
    queuePriority:
      nodeName === undefined ? classes.kueue.priorityNamed(kueueLabel(PRIORITY_CLASS, template, meta), id) : undefined,
    awaitedFlavors: admission?.choices?.map((choice, index) => {
      if (index === 0) return { shape, flavors: choice.flavors };
      const other = asKoordinatorAligns(withShareEstimated(choice.shape, store), store);
      const shaped = needsOf(other, references, { id, namespace, nodeName }, context)?.toShape() ?? other;
      return { shape: shaped, flavors: choice.flavors };
    }),
    workload: meta.labels === labels && meta.annotations === annotations ? undefined : meta,
    preempts: classes.preempts(spec),
    startedMs: template.startedMs,
    deadlineMs: spec.deadlineMs,
    zones: nodeName === undefined ? undefined : placement?.zones,
    sharedGpus: nodeName === undefined || !shape.gpuShare ? undefined : readSharedGpus(labels, annotations),
    references,
    devices: needs?.allocated.length ? needs.allocated : undefined,
    priorityClassName: spec.priorityClassName,
    isStored: meta.uid !== undefined,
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
  if (spec.podLevel && store.all(zoneReportKind).size > 0)
    warnings.add("A kubelet with pod-level resource managers may pin, and so refuse, the pod-level resources of", id);
  return pod;
}

/** The API server's plugins act when a pod is created. */
function createdShape(source: Source, meta: Meta, { classes, store }: Context): Shape {
  const { id, namespace, uid } = meta;
  const isNew = uid === undefined && source.startedMs === undefined;
  const spec = isNew ? withLimitRanges(source.spec, namespace, store) : source.spec;
  const classed = classes.shapeOf(spec, uid !== undefined, id);
  return isNew ? withGkeTolerations(classed, store) : classed;
}

/** Kueue acts when it lets a pod go. Undefined for a pod that does not await it. */
function admissionOf(shape: Shape, source: Source, meta: Meta, { classes: { kueue } }: Context): Admission | undefined {
  const { id, namespace, uid } = meta;
  const isNew = uid === undefined && source.startedMs === undefined;
  const awaitsKueue = source.nodeName === undefined && !source.isAdmitted && (isNew || source.gate === KUEUE_GATE);
  if (!awaitsKueue || shape.fault !== undefined) return undefined;
  const queue = kueueLabel(QUEUE_NAME, source, meta) ?? kueue.defaultQueueIn(namespace);
  return queue ? kueue.admit(shape, source.annotations, `${namespace}/${queue}`, id) : undefined;
}

/** The metadata of a pod that a workload would make has the workload's own labels. */
function kueueLabel(key: string, template: Template, meta: Meta): string | undefined {
  return labelOf(meta.labels, key) ?? labelOf(template.labels, key);
}
