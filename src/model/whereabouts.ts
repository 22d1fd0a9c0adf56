import { HOSTNAME } from "./node.js";
import type { GangSummary } from "./results.js";
import { count } from "./words.js";

/** Several names that take more characters than this are counted instead. */
const MAX_LIST_LENGTH = 24;

/** `example.com/rack` is a rack. */
export function levelName(key: string): string {
  return key === HOSTNAME ? "node" : key.slice(key.lastIndexOf("/") + 1);
}

/** The narrowest domain that holds a gang, and how it spreads below that: `block b1; 4 racks; 64 nodes`. */
export function whereabouts(domains: GangSummary["domains"]): string {
  const single = domains.findLastIndex(({ names }) => names.length === 1);
  return domains
    .slice(Math.max(0, Math.min(single, domains.length - 2)))
    .map(({ level, names }) => {
      const list = names.join(", ");
      return names.length > 1 && list.length > MAX_LIST_LENGTH
        ? count(names.length, levelName(level))
        : `${levelName(level)} ${list}`;
    })
    .join("; ");
}
