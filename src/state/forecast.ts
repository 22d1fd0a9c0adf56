// Keeps a lasting scene's mix of work up to date: the pods on the nodes, and the work that has asked lately.
import type { Pod } from "../model/pod.js";
import { nameOf, type Work } from "../model/queue.js";
import type { EncodedCluster } from "../kernel/encoded-cluster.js";
import { needsMix } from "../model/settings.js";

const MAX_REMEMBERED = 1024;
/** Learning passes over every pod and empties the kernel's caches, so it waits for this much new work. */
const RELEARN_SHARE = 0.1;

export class Forecast {
  private readonly recent = new Map<string, Work>();
  private taught: EncodedCluster | undefined;
  private dueInPods = 0;

  update(scene: EncodedCluster, running: Iterable<Pod>, queue: readonly Work[]): void {
    if (!needsMix(scene.settings)) return;
    for (const work of queue) {
      if (!this.recent.delete(nameOf(work))) this.dueInPods -= work.pending.length;
      this.recent.set(nameOf(work), work);
    }
    for (const name of this.recent.keys()) if (this.recent.size <= MAX_REMEMBERED || !this.recent.delete(name)) break;
    if (scene === this.taught && this.dueInPods > 0) return;
    const works = [...this.recent.values()];
    const pods = new Map([...works.flatMap(({ pending }) => pending), ...running].map((pod) => [pod.id, pod]));
    scene.learn(
      pods.values(),
      works.flatMap(({ gang }) => gang ?? []),
    );
    [this.taught, this.dueInPods] = [scene, RELEARN_SHARE * Math.max(pods.size, scene.nodes.length)];
  }
}
