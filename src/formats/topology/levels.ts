// The objects that list a topology's levels: Kueue's and KAI's Topology, and Grove's two.
import { InputError } from "../../model/errors.js";
import { HOSTNAME } from "../../model/node.js";
import type { Field } from "../field.js";
import type { Kind } from "../kind.js";
import { MAX_LEVELS } from "../limits.js";

export interface Topology {
  /** Node label keys, widest first. */
  readonly keys: readonly string[];
  /** Other names that constraints use for them. */
  readonly aliases: ReadonlyMap<string, string>;
}

/** The older Grove kind has a fixed order, whatever the order of its list. */
const GROVE_DOMAINS = ["region", "zone", "datacenter", "block", "rack", "host", "numa"];

function topologyKind(
  group: string,
  name: string,
  keyField: string,
  aliasField: string,
  order?: string[],
): Kind<Topology> {
  return {
    group,
    name,
    namespaced: false,
    read(object) {
      const list = object.get("spec").get("levels");
      const place = (level: Field): number => order?.indexOf(level.get(aliasField).choice(order)) ?? 0;
      const levels = list.items().sort((a, b) => place(a) - place(b));
      const keys = levels.map((level) => level.get(keyField).name());
      // Grove has a level below the host, which no node label can stand for.
      const aboveNuma =
        group === "grove.io" && keys.includes(HOSTNAME) ? keys.slice(0, keys.indexOf(HOSTNAME) + 1) : keys;
      const fault = faultOfLevels(aboveNuma);
      if (fault) list.fail(fault);
      const aliases = levels.flatMap((level) => {
        const alias = level.get(aliasField).optionalName();
        return alias === undefined ? [] : [[alias, level.get(keyField).name()] as const];
      });
      return { keys: aboveNuma, aliases: new Map(aliases) };
    },
  };
}

export function checkLevels(keys: readonly string[]): void {
  const fault = faultOfLevels(keys);
  if (fault) throw new InputError(`levels: ${fault}`);
}

function faultOfLevels(keys: readonly string[]): string | undefined {
  if (keys.length === 0 || keys.length > MAX_LEVELS) return `expected 1 to ${MAX_LEVELS} levels, found ${keys.length}`;
  const repeated = keys.find((key, index) => keys.indexOf(key) !== index);
  if (repeated !== undefined) return `${repeated} is listed twice`;
  return keys.slice(0, -1).includes(HOSTNAME)
    ? `levels go from widest to narrowest, so ${HOSTNAME} can only be last`
    : undefined;
}

export const kueueTopologyKind = topologyKind("kueue.x-k8s.io", "Topology", "nodeLabel", "alias");
export const kaiTopologyKind = topologyKind("kai.scheduler", "Topology", "nodeLabel", "alias");
export const groveBindingKind = topologyKind("grove.io", "ClusterTopologyBinding", "key", "domain");
export const groveTopologyKind = topologyKind("grove.io", "ClusterTopology", "key", "domain", GROVE_DOMAINS);

export const topologyKinds = [kueueTopologyKind, kaiTopologyKind, groveBindingKind, groveTopologyKind];
