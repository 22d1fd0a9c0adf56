// The fixes that give the work more nodes: uncordoning some, or adding copies of one.
import { nodeKind } from "../../formats/core/node.js";
import { at, groupBy } from "../../model/collections.js";
import type { Fix } from "../../model/fixes.js";
import { nodeRefusal } from "../../model/node-refusal.js";
import type { Node } from "../../model/node.js";
import { usageOf } from "../../model/shape.js";
import { abridge, count } from "../../model/words.js";
import { Draft } from "../../scheduler/moves/draft.js";
import { type Change, put } from "../../state/change.js";
import { asNew, changesFor } from "../../state/what-if.js";
import { leastCount, smallestSet } from "./smallest.js";
import type { Lack, Subject } from "./subject.js";

const CORDON_TAINT = "node.kubernetes.io/unschedulable";
const NAMES_SHOWN = 4;
const MAX_ADDED = 10_000;

export async function uncordonFix(subject: Subject): Promise<Fix | undefined> {
  const { view } = subject;
  const isCordoned = ({ cordoned, taints }: Node): boolean =>
    cordoned || taints.some(({ key }) => key === CORDON_TAINT);
  const cordoned = new Map([...view.objects.all(nodeKind)].filter(([, node]) => isCordoned(node)));
  if (cordoned.size === 0) return undefined;
  const uncordoning = (names: Iterable<string>): Change[] =>
    [...names]
      .flatMap((name) => cordoned.get(name) ?? [])
      .map((node) =>
        put(nodeKind, node.name, {
          ...node,
          cordoned: false,
          taints: node.taints.filter(({ key }) => key !== CORDON_TAINT),
        }),
      );
  const passes = (names: readonly string[]): Promise<boolean> => subject.startsAfter(uncordoning(names));
  const withAll = await Draft.try(view, async (draft) => {
    draft.apply(uncordoning(cordoned.keys()));
    const turns = await subject.turns();
    const used = turns.flatMap(({ outcome }) => outcome.placements.map(({ node }) => node));
    return turns.at(-1)?.outcome.placements.length ? { used, lack: await subject.lack() } : undefined;
  });
  if (!withAll) return undefined;
  const guesses = [
    fewestBySlots(withAll.lack, cordoned),
    [...new Set(withAll.used)].filter((name) => cordoned.has(name)),
  ];
  let known = [...cordoned.keys()];
  for (const guess of guesses) if (guess && guess.length < known.length && (await passes(guess))) known = guess;
  const nodes = (await smallestSet(known, [...cordoned.keys()], passes, subject.trials)).toSorted();
  return { kind: "uncordon", message: `Uncordon ${abridge(nodes, NAMES_SHOWN)}.`, nodes };
}

function fewestBySlots({ domains, needed }: Lack, cordoned: ReadonlyMap<string, Node>): string[] | undefined {
  const choices = domains.flatMap((nodes) => {
    let lacking = nodes.reduce((left, { node, slots }) => (cordoned.has(node.name) ? left : left - slots), needed);
    const chosen = nodes
      .filter(({ node }) => cordoned.has(node.name))
      .sort((a, b) => b.slots - a.slots)
      .filter(({ slots }) => (lacking -= slots) + slots > 0);
    return lacking <= 0 ? [chosen.map(({ node }) => node.name)] : [];
  });
  return choices.sort((a, b) => a.length - b.length)[0];
}

export async function addNodesFix(subject: Subject): Promise<Fix | undefined> {
  const { view, ahead, work } = subject;
  const { pod, needed, domains } = await subject.lack();
  const usage = [...usageOf(pod.shape)].filter(([, amount]) => amount > 0);
  const slotsOfCopy = (node: Node): number =>
    nodeRefusal(asNew(node), pod.shape.nodeRules) === undefined
      ? Math.min(...usage.map(([resource, amount]) => Math.floor((node.allocatable.get(resource) ?? 0) / amount)))
      : 0;
  // A copy holds no more than its totals say, so each of these counts is a lower bound.
  const candidates = domains.flatMap((nodes) => {
    const lacking = Math.max(
      1,
      nodes.reduce((left, { slots }) => left - slots, needed),
    );
    const kinds = groupBy(nodes, ({ node }) =>
      [slotsOfCopy(node), node.numa?.policy, node.numa?.zones.length, ...node.allocatable.values()].join(),
    );
    return [...kinds.values()].map((alike) => {
      const { node } = at(alike, 0);
      return { like: node.name, least: Math.ceil(lacking / slotsOfCopy(node)) };
    });
  });
  let best: { like: string; count: number } | undefined;
  const everyPod = [...ahead, work].reduce((sum, { pending }) => sum + pending.length, 0);
  for (const { like, least } of candidates
    .sort((a, b) => a.least - b.least || 0)
    .slice(0, Math.ceil(subject.trials / 4))) {
    const passes = (count: number): Promise<boolean> =>
      subject.startsAfter(changesFor(view, { addNodes: [{ like, count }] }));
    const most = Math.min(MAX_ADDED, best ? best.count - 1 : everyPod);
    const count = least <= most ? await leastCount(least, most, passes) : undefined;
    if (count !== undefined) best = { like, count };
  }
  return (
    best && {
      kind: "add-nodes",
      message: `Add ${count(best.count, "node")} like ${best.like}, with its labels.`,
      ...best,
    }
  );
}
