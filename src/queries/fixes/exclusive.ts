// Who has the domains that an exclusive gang may not share.
import { groupsOf, membersOf } from "../../model/gang.js";
import { HOSTNAME } from "../../model/node.js";
import { workloadOf } from "../../model/pod.js";
import type { Work } from "../../model/queue.js";
import { labelOf } from "../../model/selector.js";
import type { ClusterView } from "../../state/view.js";

export interface HeldDomain {
  readonly level: string;
  readonly domain: string;
  /** A gang, a workload or a pod. */
  readonly holder: string;
}

export function heldDomains(view: ClusterView, { gang }: Work): HeldDomain[] {
  const own = new Set(gang ? membersOf(gang.root) : []);
  const groups = gang ? groupsOf(gang.root).filter(({ exclusiveAmong }) => exclusiveAmong) : [];
  const families = new Map(groups.map((group) => [JSON.stringify([group.required, group.exclusiveAmong]), group]));
  const held = new Map<string, HeldDomain>();
  for (const { required: level = HOSTNAME, exclusiveAmong: family } of families.values()) {
    for (const pod of family ? view.occupants : []) {
      const theirs = view.declaredGangs.get(pod.id);
      const { label = "", namespace = pod.namespace, sharing } = family ?? {};
      const isLabelled =
        labelOf(pod.labels, label) !== undefined && (!sharing || labelOf(pod.labels, sharing.key) === sharing.value);
      const node =
        isLabelled && namespace === pod.namespace && !own.has(pod)
          ? view.nodes.reported(pod.nodeName ?? "")
          : undefined;
      const domain = node && (level === HOSTNAME ? node.name : labelOf(node.labels, level));
      const holder = theirs?.id ?? workloadOf(pod) ?? pod.id;
      if (domain !== undefined) held.set(`${level} ${domain} ${holder}`, { level, domain, holder });
    }
  }
  return [...held.values()];
}
