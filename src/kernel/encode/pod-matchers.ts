import { addToSet, deleteFromSet, getOrCreate } from "../../model/collections.js";
import type { Family } from "../../model/gang.js";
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

/** A pod is of the family if any one of these selects it. */
export function termsOfFamily({ label, namespace, sharing }: Family): Term[] {
  const scope = namespace
    ? { namespaces: [namespace], namespaceSelector: undefined }
    : { namespaces: [], namespaceSelector: [] };
  const labelled: Requirement = { key: label, operator: "Exists", values: [] };
  if (!sharing) return [{ ...scope, selector: [labelled] }];
  const { key, value } = sharing;
  return [
    { ...scope, selector: [labelled, { key, operator: "In", values: [value] }] },
    { ...scope, selector: [labelled, { key, operator: "DoesNotExist", values: [] }] },
  ];
}

export type NamespaceLabels = (namespace: string) => Labels;

export function selects(
  { selector, namespaces, namespaceSelector }: Term,
  { labels, namespace }: Pod,
  labelsOf: NamespaceLabels,
): boolean {
  if (!selector || !matches(selector, labels)) return false;
  if (namespaces.includes(namespace)) return true;
  if (!namespaceSelector) return false;
  const byNameOnly = namespaceSelector.every(({ key }) => key === NAMESPACE_NAME);
  return matches(namespaceSelector, { ...(byNameOnly ? {} : labelsOf(namespace)), [NAMESPACE_NAME]: namespace });
}

interface Matcher<T> {
  readonly terms: readonly Term[];
  readonly value: T;
}

/** Finds the values whose terms all select a pod. Each is filed under one label that it needs, so few are tried. */
export class PodMatchers<T> {
  private readonly byLabel = new Map<string, Map<string, Set<Matcher<T>>>>();
  private readonly unfiled = new Set<Matcher<T>>();

  /** Returns what takes it out again. */
  add(terms: readonly Term[], value: T): () => void {
    const matcher = { terms, value };
    const exact = terms.flatMap(({ selector = [] }) => selector.filter(({ operator }) => operator === "In"));
    const load = ({ key, values }: Requirement): number =>
      values.reduce((sum, label) => sum + (this.byLabel.get(key)?.get(label)?.size ?? 0), 0);
    const [rarest] = exact.sort((a, b) => load(a) - load(b));
    if (!rarest) {
      this.unfiled.add(matcher);
      return () => this.unfiled.delete(matcher);
    }
    const byValue = getOrCreate(this.byLabel, rarest.key, () => new Map<string, Set<Matcher<T>>>());
    for (const label of rarest.values) addToSet(byValue, label, matcher);
    return () => rarest.values.forEach((label) => deleteFromSet(byValue, label, matcher));
  }

  matching(pod: Pod, labelsOf: NamespaceLabels): T[] {
    const found: T[] = [];
    const tryAll = (matchers: Iterable<Matcher<T>> = []): void => {
      for (const { terms, value } of matchers)
        if (terms.every((term) => selects(term, pod, labelsOf))) found.push(value);
    };
    tryAll(this.unfiled);
    for (const key in pod.labels) tryAll(this.byLabel.get(key)?.get(pod.labels[key] ?? ""));
    return found;
  }
}
