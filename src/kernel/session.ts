import { at } from "../model/collections.js";
import type { Pod } from "../model/pod.js";
import { CPU, MEMORY } from "../model/quantity.js";
import { queueOf, type Work } from "../model/queue.js";
import type { Shape } from "../model/shape.js";
import type { Snapshot } from "../model/snapshot.js";
import { Warnings } from "../model/warnings.js";
import { isListed } from "./encode/node.js";
import { RuleEncoder, type Surroundings } from "./encode/rules.js";
import { WorkEncoder } from "./encode/work.js";
import { OutcomeReader } from "./decode/outcome.js";
import type { Solver } from "./pool.js";
import { GPU_SHARES, EncodedCluster } from "./encoded-cluster.js";
import { needsMix, type Settings } from "../model/settings.js";
import { type Population, populationOf } from "../state/population.js";
import { TapeReader, TapeWriter } from "./tape.js";

export interface Answer {
  readonly answer: TapeReader;
  readonly outcomes: OutcomeReader;
}

/** Some work on some scene: what it takes to put questions about it to a kernel, and to read the answers. */
export class Request {
  readonly encoder: WorkEncoder;
  readonly rules: RuleEncoder;

  constructor(
    readonly scene: EncodedCluster,
    work: readonly Work[],
    surroundings: Surroundings,
    readonly population: Population,
    readonly warnings = new Warnings(),
  ) {
    this.rules = new RuleEncoder(
      scene,
      work.flatMap(({ pending }) => pending),
      surroundings,
      warnings,
    );
    this.encoder = new WorkEncoder(scene, this.rules);
  }

  /** For work on a snapshot, as opposed to a scene that is kept up to date. */
  static on(snapshot: Snapshot, work: readonly Work[], settings: Settings): Request {
    const warnings = new Warnings();
    for (const warning of snapshot.warnings) warnings.add(warning);
    const scene = new EncodedCluster(snapshot.nodes, snapshot.topologies, resourcesOf(work), settings);
    const residents = scene.nodes.map((): Pod[] => []);
    for (const pod of snapshot.bound) {
      const index = scene.indexOf(pod.nodeName);
      if (index === undefined) warnings.add("Bound to a node that is not in the input", `${pod.id} (${pod.nodeName})`);
      else at(residents, index).push(pod);
    }
    scene.nodes.forEach((node, index) => scene.describeNode(index, node, at(residents, index)));
    if (needsMix(settings))
      scene.learn([...snapshot.bound, ...queueOf(snapshot).flatMap(({ pending }) => pending)], snapshot.gangs);
    warnOfSettings(scene, warnings);
    return new Request(scene, work, snapshot, populationOf(snapshot), warnings);
  }

  /** Whether any of the work is subject to a quota. */
  hasQuotaFor(work: readonly Work[]): boolean {
    const { quotas } = this.population;
    return quotas.size > 0 && work.some(({ first }) => quotas.has(first.namespace));
  }

  newTape(): TapeWriter {
    const tape = new TapeWriter();
    this.rules.write(tape);
    return tape;
  }

  async ask(solver: Solver, tape: TapeWriter, progress?: Int32Array): Promise<Answer> {
    return this.read(await solver.solve(this.scene.task(tape, progress)));
  }

  read(numbers: Float64Array): Answer {
    const answer = new TapeReader(numbers);
    return { answer, outcomes: new OutcomeReader(answer, this.scene, this.warnings) };
  }
}

export function resourcesOf(work: readonly Work[]): Set<string> {
  const shapes = new Set<Shape>();
  const resources = new Set<string>();
  for (const { pending, gang } of work) {
    for (const { shape } of pending) shapes.add(shape);
    for (const resource of gang?.minResources?.keys() ?? []) resources.add(resource);
  }
  for (const { requests, gpuShare } of shapes) {
    for (const resource of requests.keys()) resources.add(resource);
    if (gpuShare) resources.add(GPU_SHARES);
  }
  return resources;
}

function warnOfSettings({ nodes, settings }: EncodedCluster, warnings: Warnings): void {
  const forced = [
    ...(settings.cpuManagerPolicy === "static" ? [CPU] : []),
    ...(settings.memoryManagerPolicy === "static" ? [MEMORY] : []),
  ];
  for (const resource of forced) {
    for (const { name, numa } of nodes) {
      if (numa && !isListed(numa, resource))
        warnings.add(`No zone reports allocatable ${resource}, so its alignment is not checked on`, name);
    }
  }
  for (const resource of Object.keys(settings.weights ?? {})) {
    if (!nodes.some(({ allocatable }) => allocatable.has(resource)))
      warnings.add("No node has the weighted resource", resource);
  }
}
