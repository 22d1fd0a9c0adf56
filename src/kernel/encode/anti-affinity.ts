import type { Pod } from "../../model/pod.js";
import type { PodSelection } from "../../model/shape.js";
import { type NamespaceLabels, PodMatchers, resolveTerm } from "./pod-matchers.js";

/** One anti-affinity term, and the pods that have it. */
export interface AntiAffinityTerm {
  readonly name: string;
  readonly topologyKey: string;
  readonly owners: Set<Pod>;
}

export function antiAffinityName(selection: PodSelection, pod: Pod): string {
  return `repels ${JSON.stringify([resolveTerm(selection, pod), selection.topologyKey])}`;
}

/** Any pod may be kept away by any other's anti-affinity. This finds those terms without a pass over all pods. */
export class AntiAffinityIndex {
  private readonly byName = new Map<string, { term: AntiAffinityTerm; unfile: () => void }>();
  private readonly matchers = new PodMatchers<AntiAffinityTerm>();

  constructor(pods: Iterable<Pod> = []) {
    for (const pod of pods) this.add(pod);
  }

  get isEmpty(): boolean {
    return this.byName.size === 0;
  }

  add(pod: Pod): void {
    for (const selection of pod.shape.podRules?.antiAffinity ?? []) {
      const name = antiAffinityName(selection, pod);
      const known = this.byName.get(name)?.term.owners.add(pod);
      if (known) continue;
      const term = { name, topologyKey: selection.topologyKey, owners: new Set([pod]) };
      this.byName.set(name, { term, unfile: this.matchers.add([resolveTerm(selection, pod)], term) });
    }
  }

  delete(pod: Pod): void {
    for (const selection of pod.shape.podRules?.antiAffinity ?? []) {
      const name = antiAffinityName(selection, pod);
      const known = this.byName.get(name);
      if (!known?.term.owners.delete(pod) || known.term.owners.size > 0) continue;
      known.unfile();
      this.byName.delete(name);
    }
  }

  against(pod: Pod, namespaceLabels: NamespaceLabels): AntiAffinityTerm[] {
    return this.isEmpty ? [] : this.matchers.matching(pod, namespaceLabels);
  }
}
