// What the load-aware strategies need to know of nodes and pods.
import type { LoadReport, Usage } from "../../model/load.js";
import type { Node } from "../../model/node.js";
import type { Pod } from "../../model/pod.js";
import { CPU, MEMORY } from "../../model/quantity.js";
import { containerTotal, type Shape } from "../../model/shape.js";
import { Op } from "../codes.js";
import { LOAD_DEFAULTS, type LoadSettings } from "../../model/settings.js";
import type { TapeWriter } from "../tape.js";

/** A pod that started this soon before the end of a measurement hardly shows in it. */
const RECENT_MS = 60_000;

export function loadOperands(given: Partial<LoadSettings> = {}): number[] {
  const settings = { ...LOAD_DEFAULTS, ...given };
  return [
    settings.targetUtilization,
    settings.safeVarianceMargin,
    settings.safeVarianceSensitivity,
    settings.smoothingWindowSize,
    settings.cpuLimitWeight,
    settings.memoryLimitWeight,
  ];
}

/** The CPU that it is expected to use, and its limits on CPU and memory, none of which is below the request. */
export function loadSumsOf({ containers, requests }: Shape, given: Partial<LoadSettings> = {}): number[] {
  const { defaultRequestsMultiplier, defaultMilliCpus } = { ...LOAD_DEFAULTS, ...given };
  const [requested, limits] = [
    containerTotal(containers),
    containerTotal(containers.map((one) => ({ ...one, requests: new Map([...one.requests, ...one.limits]) }))),
  ];
  const overhead = (resource: string): number => (requests.get(resource) ?? 0) - (requested.get(resource) ?? 0);
  const expected = containers
    .filter(({ kind }) => kind !== "init")
    .map(
      (one) =>
        one.limits.get(CPU) ??
        (Math.round((one.requests.get(CPU) ?? 0) * defaultRequestsMultiplier) || defaultMilliCpus),
    );
  return [
    expected.reduce((sum, amount) => sum + amount, overhead(CPU)),
    ...[CPU, MEMORY].map((resource) => (limits.get(resource) ?? 0) + overhead(resource)),
  ];
}

/** Where the report has nothing on the node, its pods' requests stand in. */
export function writeNodeLoad(
  tape: TapeWriter,
  id: number,
  { name, cpuCapacity, allocatable }: Node,
  pods: readonly Pod[],
  {
    report,
    resources,
    sumsOf,
  }: { report: LoadReport | undefined; resources: readonly string[]; sumsOf: (shape: Shape) => number[] },
): void {
  const load = report?.nodes.get(name);
  tape.put(Op.NodeLoad).put(id).put(cpuCapacity);
  const writeUsage = (resource: string, usage: Usage | undefined, size = 0): void => {
    const { mean = 0, deviation = 0 } =
      usage && "amount" in usage
        ? { mean: Math.min(1, usage.amount / Math.max(1, size)), deviation: 0 }
        : (usage ?? {});
    tape.put(resources.indexOf(resource)).put(mean).put(deviation).flag(!usage);
  };
  writeUsage(CPU, load?.cpu, cpuCapacity);
  writeUsage(MEMORY, load?.memory, allocatable.get(MEMORY));
  let [recent, cpuLimits, memoryLimits] = [0, 0, 0];
  for (const { shape, startedMs = Infinity } of pods) {
    const [expected = 0, cpuLimit = 0, memoryLimit = 0] = sumsOf(shape);
    if (startedMs > (report?.endMs ?? 0) - RECENT_MS) recent += expected;
    [cpuLimits, memoryLimits] = [cpuLimits + cpuLimit, memoryLimits + memoryLimit];
  }
  tape.put(recent).put(cpuLimits).put(memoryLimits);
}
