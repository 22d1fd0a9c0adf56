// The work to expect, for the strategies that look ahead: the pods on the nodes, and the work that waits or has asked lately.
import type { EncodedCluster } from "../kernel/encoded-cluster.js";
import { type Mix, mixOf } from "../kernel/encode/mix.js";
import type { Gang } from "../model/gang.js";
import type { Pod } from "../model/pod.js";
import { nameOf, type Work } from "../model/queue.js";
import { needsMix } from "../model/settings.js";

const MAX_REMEMBERED = 1024;
/** Learning passes over every pod and empties the kernel's caches, so it waits for this much new work. */
const RELEARN_SHARE = 0.1;

export class Forecast {
  private readonly recent = new Map<string, Work>();
  private expected: { readonly queue: readonly Work[]; readonly gangs: readonly Gang[] } | undefined;
  private mix: Mix | undefined;
  private dueInPods = 0;

  /** For a caller that knows all the work beforehand. */
  expect(queue: readonly Work[], gangs: readonly Gang[]): void {
    [this.expected, this.mix] = [{ queue, gangs }, undefined];
  }

  update(encoded: EncodedCluster, running: Iterable<Pod>, queue: readonly Work[]): void {
    if (!needsMix(encoded.settings)) return;
    const { expected } = this;
    if (expected) this.mix ??= mixOf([...running, ...expected.queue.flatMap(({ pending }) => pending)], expected.gangs);
    else this.follow(running, queue, encoded.nodes.length);
    if (this.mix && encoded.mix !== this.mix) encoded.learn(this.mix);
  }

  private follow(running: Iterable<Pod>, queue: readonly Work[], nodes: number): void {
    for (const work of queue) {
      if (!this.recent.delete(nameOf(work))) this.dueInPods -= work.pending.length;
      this.recent.set(nameOf(work), work);
    }
    for (const name of this.recent.keys()) if (this.recent.size <= MAX_REMEMBERED || !this.recent.delete(name)) break;
    if (this.mix && this.dueInPods > 0) return;
    const works = [...this.recent.values()];
    const pods = new Map([...works.flatMap(({ pending }) => pending), ...running].map((pod) => [pod.id, pod]));
    this.mix = mixOf(
      pods.values(),
      works.flatMap(({ gang }) => gang ?? []),
    );
    this.dueInPods = RELEARN_SHARE * Math.max(pods.size, nodes);
  }
}
