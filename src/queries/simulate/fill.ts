// The experiment of Weng et al., "Beware of Fragmentation" (ATC 2023): the work is shuffled, and resampled until it
// asks for more GPUs than there are. It arrives in that order, and never leaves.
import type { Settings } from "../../model/settings.js";
import { MAX_EXPANDED_PODS } from "../../formats/limits.js";
import { at } from "../../model/collections.js";
import { InputError } from "../../model/errors.js";
import { mapGroups } from "../../model/gang.js";
import type { Pod } from "../../model/pod.js";
import { gangWork, loneWork, type Work } from "../../model/queue.js";
import { placeQueue } from "../place.js";
import { bySize, CURVE_STEPS, domainsOf, type Fate, meanStranded, type Run, type Trace } from "./results.js";
import { diceFor, shuffled } from "./shuffle.js";
import { kindsOf, strandedOn } from "./stranded.js";
import { gpusOf, World } from "./world.js";

const demandOf = ({ pending }: Work): number => pending.reduce((sum, pod) => sum + gpusOf(pod), 0);

export async function fill(trace: Trace, settings: Settings, seed: number, demandPercent: number): Promise<Run> {
  const world = new World(trace.view, settings);
  const wanted = (world.gpus * demandPercent) / 100;
  const queue = sample(trace.queue, wanted, seed);
  world.view.apply({ type: "expect", queue, gangs: queue.flatMap(({ gang }) => gang ?? []) });
  const result = await placeQueue(world.view, queue, world.kernel);

  const placements = new Map(result.placements.map((placement) => [placement.pod, placement]));
  const summaries = new Map(result.gangs.map((summary) => [summary.gang, summary]));
  const percent = (): number => (100 * world.allocatedGpus) / world.gpus;
  const curve: number[] = [];
  let asked = 0;
  const fates = queue.map((work): Fate => {
    asked += demandOf(work);
    while (curve.length < CURVE_STEPS && curve.length * wanted < asked * CURVE_STEPS) curve.push(percent());
    const nodes = world.start(work, placements).map(({ nodeName = "" }) => nodeName);
    const started = { waitedMs: undefined, domains: domainsOf(summaries.get(work.gang?.id ?? ""), nodes) };
    return { pods: work.pending.length, ...(nodes.length > 0 && { started }) };
  });
  while (curve.length <= CURVE_STEPS) curve.push(percent());
  const stranded = await strandedOn(world, kindsOf(queue.flatMap(({ pending }) => pending)));
  const { gpus } = world;
  return {
    gpus,
    span: demandPercent,
    allocatedPercent: percent(),
    strandedGpus: meanStranded([...stranded.values()], 1),
    evictions: 0,
    sizes: bySize(fates),
    curve,
    warnings: trace.warnings,
  };
}

function sample(source: readonly Work[], wanted: number, seed: number): Work[] {
  const dice = diceFor(seed);
  const queue = shuffled(source, dice);
  let asked = queue.reduce((sum, work) => sum + demandOf(work), 0);
  const pods = queue.reduce((sum, work) => sum + work.pending.length, 0);
  if (!(pods * (wanted / asked) <= MAX_EXPANDED_PODS))
    throw new InputError(
      asked === 0
        ? "no pending pod asks for a GPU"
        : `that demand takes more than the limit of ${MAX_EXPANDED_PODS} pods`,
    );
  while (asked > wanted && queue.length > 0) asked -= demandOf(at(queue.splice(-1), 0));
  for (
    let work = at(source, dice(source.length));
    (asked += demandOf(work)) <= wanted;
    work = at(source, dice(source.length))
  )
    queue.push(copyOf(work, `~${queue.length}`));
  return queue;
}

function copyOf(work: Work, suffix: string): Work {
  const copy = (pod: Pod): Pod => ({ ...pod, id: pod.id + suffix, nodeName: undefined });
  const { gang, first } = work;
  if (!gang) return loneWork(copy(first));
  const root = mapGroups(gang.root, (group) => ({
    ...group,
    members: group.members.map(copy),
    gang: group.gang && group.gang + suffix,
  }));
  return gangWork({ ...gang, id: gang.id + suffix, root }) ?? work;
}
