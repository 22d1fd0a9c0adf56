import { getOrCreate } from "../../model/collections.js";
import type { Pod } from "../../model/pod.js";
import { labelOf, type Labels, matches, type Requirement, type Selector } from "../../model/selector.js";
import type { PodSelection } from "../../model/shape.js";

const NAMESPACE_NAME = "kubernetes.io/metadata.name";

/** A selection with everything filled in that depends on the pod that has it. */
export interface Term {
  readonly selector: Selector | undefined;
  readonly namespaces: readonly string[];
  readonly namespaceSelector: Selector | undefined;
}

export function resolveTerm(selection: PodSelection, { labels, namespace }: Pod): Term {
  const fromOwnLabels = (keys: readonly string[], operator: "In" | "NotIn"): Requirement[] =>
    keys.flatMap((key) => {
      const value = labelOf(labels, key);
      return value === undefined ? [] : [{ key, operator, values: [value] }];
    });
  const { selector, matchLabelKeys, mismatchLabelKeys, namespaces, namespaceSelector } = selection;
  return {
    selector: selector && [
      ...selector,
      ...fromOwnLabels(matchLabelKeys, "In"),
      ...fromOwnLabels(mismatchLabelKeys, "NotIn"),
    ],
    namespaces: namespaces.length === 0 && !namespaceSelector ? [namespace] : namespaces,
    namespaceSelector,
  };
}

/** Finds the values whose terms all select a pod. Each is filed under one label that it needs, so few are tried. */
export class PodMatchers<T> {
  private readonly byLabel = new Map<string, Map<string, { terms: readonly Term[]; value: T }[]>>();
  private readonly unfiled: { terms: readonly Term[]; value: T }[] = [];

  constructor(private readonly namespaceLabels: (namespace: string) => Labels) {}

  add(terms: readonly Term[], value: T): void {
    const exact = terms.flatMap(({ selector = [] }) => selector.filter(({ operator }) => operator === "In"));
    const load = ({ key, values }: Requirement): number =>
      values.reduce((sum, label) => sum + (this.byLabel.get(key)?.get(label)?.length ?? 0), 0);
    const [rarest] = exact.sort((a, b) => load(a) - load(b));
    if (!rarest) return void this.unfiled.push({ terms, value });
    const byValue = getOrCreate(
      this.byLabel,
      rarest.key,
      () => new Map<string, { terms: readonly Term[]; value: T }[]>(),
    );
    for (const label of new Set(rarest.values)) getOrCreate(byValue, label, () => []).push({ terms, value });
  }

  matching(pod: Pod): T[] {
    const candidates = [...this.unfiled];
    for (const key in pod.labels) candidates.push(...(this.byLabel.get(key)?.get(pod.labels[key] ?? "") ?? []));
    return candidates.filter(({ terms }) => terms.every((term) => this.selects(term, pod))).map(({ value }) => value);
  }

  selects({ selector, namespaces, namespaceSelector }: Term, { labels, namespace }: Pod): boolean {
    if (!selector || !matches(selector, labels)) return false;
    if (namespaces.includes(namespace)) return true;
    if (!namespaceSelector) return false;
    const byNameOnly = namespaceSelector.every(({ key }) => key === NAMESPACE_NAME);
    return matches(namespaceSelector, {
      ...(byNameOnly ? {} : this.namespaceLabels(namespace)),
      [NAMESPACE_NAME]: namespace,
    });
  }
}
