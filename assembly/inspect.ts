// What `explain` shows: the cluster as one kind of pod finds it.
import { cluster } from "./cluster";
import { gang } from "./gang/gang";
import { input, output } from "./support/tape";

/** Reads a gang without placing it. Writes each role's slots and refusal on every node, then every node's free amounts. */
export function inspectGang(): void {
  gang.read();
  input.amounts(2 * input.int());
  for (let i = 0, written = 0; i < gang.parts.length; i++) {
    const kind = gang.parts[i].kind;
    if (!kind) continue;
    const isNew = kind.id == written;
    output.int(kind.id);
    if (!isNew) continue;
    written++;
    kind.tally.refresh();
    const causes = kind.entry.causes();
    for (let id = 0; id < cluster.nodes.length; id++) {
      const outcome = causes.outcomeAt(id, kind.rules);
      output.int(outcome != 0 && !kind.follows ? -outcome : kind.tally.slots[gang.tree.hosts[id]]);
    }
  }
  for (let id = 0; id < cluster.nodes.length; id++) {
    const node = cluster.nodes[id];
    for (let resource = 0; resource < cluster.kinds.length; resource++) {
      output.amount(node.state[resource]);
      output.int(node.pinned[resource] ? node.zones : 0);
      for (let zone = 0; node.pinned[resource] && zone < node.zones; zone++)
        output.amount(node.zoneFree(resource, zone));
    }
  }
}
