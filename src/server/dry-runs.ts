// The commands' questions, asked of the service's cluster as they would be of files.
import type { Settings } from "../model/settings.js";
import { SHARED_GPU } from "../formats/core/gpu-share.js";
import { zoneReportKind } from "../formats/core/node-resource-topology.js";
import { podKind } from "../formats/core/pod.js";
import { Inventory } from "../formats/inventory.js";
import { takeSnapshot } from "../formats/snapshot.js";
import type { Scenario } from "../generated/topofit/v1/service.js";
import type { Snapshot } from "../model/snapshot.js";
import { optionsOf } from "../wire/scenario.js";
import type { Cluster } from "../state/view.js";
import { addFiles } from "./requests.js";
import type { Reservations } from "./reservations.js";

/** Reserved pods count as bound, and zones as they are charged. */
export async function snapshotFor(
  scenario: Scenario | undefined,
  cluster: Cluster,
  reservations: Reservations,
  objectsSeen: number,
): Promise<{ snapshot: Snapshot; settings: Settings }> {
  const inventory = new Inventory();
  inventory.copyFrom(cluster.objects);
  inventory.objectCount = objectsSeen;
  for (const { seats } of reservations.open) {
    for (const { object, placement, state } of seats.values()) {
      if (state !== "bound")
        inventory.put(podKind, object.meta.id, {
          ...object,
          nodeName: placement.node,
          annotations: { ...object.annotations, [SHARED_GPU]: String(placement.sharedGpu) },
        });
    }
  }
  for (const [name, report] of cluster.objects.all(zoneReportKind)) {
    const node = cluster.reported(name);
    if (node?.numa) inventory.put(zoneReportKind, name, { ...report, ...cluster.ledger.charged(node).numa });
  }
  await addFiles(inventory, scenario?.files ?? [], "scenario.files");
  const settings = { ...cluster.settings, ...(scenario && optionsOf(scenario)) };
  return { snapshot: takeSnapshot(inventory, settings), settings };
}
