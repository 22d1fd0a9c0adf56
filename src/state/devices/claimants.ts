import { nodeKind } from "../../formats/core/node.js";
import { isExtended } from "../../model/quantity.js";
import type { ClusterView } from "../view.js";
import { DeviceTable, type Effects } from "./table.js";

/** The view's table of devices, which follows its occupants. */
export function deviceTableOf(view: ClusterView, effects: Effects): DeviceTable {
  const { objects: store, occupants } = view;
  const all = (): ReturnType<typeof occupants.podsOn> => [...occupants.claimants].map(({ pod }) => pod);
  const table: DeviceTable = new DeviceTable(
    store,
    {
      all,
      node: (name) => store.all(nodeKind).get(name),
      podsOn: (node) => occupants.podsOn(node),
      usersOf: (reference) => occupants.usersOf(reference),
      candidates: (withDevicePods) =>
        withDevicePods
          ? [...occupants].filter(({ shape }) => shape.claims ?? [...shape.requests.keys()].some(isExtended))
          : all(),
      context: () => ({ store, facts: table, knowsOwners: view.knowsOwners, forbiddenKinds: view.forbiddenKinds }),
    },
    effects,
  );
  occupants.onClaimant = (node, hasLeft) => table.claimantChanged(node, hasLeft);
  return table;
}
