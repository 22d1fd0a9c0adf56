// Rounds the requests of very many unlike pods up to a few kinds, since the search counts each kind on every node.
import { at, groupBy } from "../../model/collections.js";
import type { Pod } from "../../model/pod.js";
import { type Amounts, raiseTo } from "../../model/quantity.js";
import { pinnedAmount, type Shape } from "../../model/shape.js";

const MAX_KINDS = 64;
/** Requests within this ratio of each other are rounded together. It is squared until the kinds are few enough. */
const FINEST_RATIO = 1.01;
const COARSEST_RATIO = 2;

/**
 * By pod: a shape that asks for no less, and that others share. Undefined if more than `mostKinds` would be left, as
 * when the pods differ in more than amounts. `filterOf` tells apart the nodes that shapes may use.
 */
export function roundUp(
  pods: readonly Pod[],
  mostKinds: number,
  filterOf: (shape: Shape) => number,
): Map<Pod, Shape> | undefined {
  if (pods.some(({ shape }) => shape.claims ?? shape.gpuShare)) return undefined;
  const forms = pods.map(({ shape }) => `${filterOf(shape)} ${formOf(shape)}`);
  for (let ratio = FINEST_RATIO; ; ratio *= ratio) {
    const stepsOf = (amounts: Amounts): string =>
      [...amounts.values()].map((amount) => Math.ceil(Math.log(amount) / Math.log(ratio))).join();
    const kinds = groupBy(pods.keys(), (index) => {
      const { requests, containers } = at(pods, index).shape;
      return [forms[index], stepsOf(requests), ...containers.map((container) => stepsOf(container.requests))].join(" ");
    });
    const isLast = ratio * ratio > COARSEST_RATIO;
    if (isLast && kinds.size > mostKinds) return undefined;
    if (!isLast && kinds.size > Math.min(MAX_KINDS, mostKinds)) continue;
    return new Map(
      [...kinds.values()].flatMap((indexes) => {
        const largest = largestOf(indexes.map((index) => at(pods, index).shape));
        return indexes.map((index) => [at(pods, index), largest] as const);
      }),
    );
  }
}

/** All but the amounts. */
function formOf(shape: Shape): string {
  const containers = shape.containers.map((container) => [
    container.name,
    container.kind,
    [...container.requests.keys()].map((resource) => [
      resource,
      pinnedAmount(shape, container, resource) !== undefined,
    ]),
  ]);
  return JSON.stringify([[...shape.requests.keys()], containers]);
}

function largestOf(shapes: readonly Shape[]): Shape {
  const most = (amountsOf: (shape: Shape) => Amounts): Amounts => {
    const amounts = new Map<string, number>();
    for (const shape of shapes) raiseTo(amounts, amountsOf(shape));
    return amounts;
  };
  const first = at(shapes, 0);
  const containers = first.containers.map((container, index) => ({
    ...container,
    requests: most((shape) => at(shape.containers, index).requests),
  }));
  return { ...first, containers, requests: most((shape) => shape.requests) };
}
