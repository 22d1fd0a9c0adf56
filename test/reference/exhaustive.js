// Solves a small gang by trying every assignment of pods to nodes, and every order of the pods on each node.
import { Host } from "./host.js";
import { compareLists } from "./kubelet.js";

/** The domain of a node at a level: 0 is the cluster, then block, rack and host. */
export const domainOf = (node, level) => node.path.slice(0, level).join("/");

export const domainCounts = (nodes) =>
  [1, 2, 3].map((level) => new Set(nodes.map((node) => domainOf(node, level))).size);

/**
 * A gang is { level, roles: [{ spec, count, min, level, group, alone }], groups: [level] }; pods of a role that is
 * `alone` do not share a node. Returns the least domain counts of any placement of `counts` pods by role, if one exists.
 */
export const fewestDomains = (nodes, gang, counts) =>
  leastCost(nodes, gang, counts, (placed) => domainCounts(placed.map(({ node }) => node)));

/** The least rank of any placement of all the gang's pods, if one exists. */
export function bestRank(nodes, gang) {
  const counts = gang.roles.map(({ count }) => count);
  return leastCost(nodes, gang, counts, ranker(nodes, gang));
}

/**
 * Ranks placements of a gang with a `preferred` level, by a list in which lower is better: the domains down to that
 * level, unaligned pods, pods on `disliked` nodes, the slots of the enclosing domain, and the domains below that level.
 * On every node, a pod must be aligned either always or never.
 */
export function ranker(nodes, { level, preferred, roles }) {
  const depth = Math.max(level, preferred);
  const byNode = (measure) => new Map(nodes.map((node) => [node, roles.map((role) => measure(new Host(node), role))]));
  const slotsOn = (host, role) => {
    const next = host.admit(role.spec);
    return next === undefined ? 0 : role.alone ? 1 : 1 + slotsOn(next, role);
  };
  const slots = byNode(slotsOn);
  const aligns = byNode((host, { spec }) => host.admit(spec)?.numa !== undefined);

  return (placed) => {
    const counts = domainCounts(placed.map(({ node }) => node));
    const enclosing = counts.slice(0, depth).filter((count) => count === 1).length;
    const around = nodes.filter(
      (node) => placed[0] && domainOf(node, enclosing) === domainOf(placed[0].node, enclosing),
    );
    return [
      ...counts.slice(0, depth),
      placed.filter(({ role, node }) => !aligns.get(node)[role]).length,
      placed.filter(({ node }) => node.disliked).length,
      around.flatMap((node) => slots.get(node)).reduce((sum, count) => sum + count, 0),
      ...counts.slice(depth),
    ];
  };
}

/** `costOf` gives a list that one more pod never makes lower, so a partial placement can be cut short. */
function leastCost(nodes, gang, counts, costOf) {
  const pods = gang.roles.flatMap((_, role) => Array(counts[role]).fill(role));
  const admits = nodes.map((node) => admitter(node, gang.roles));
  const chosen = [];
  let best;

  const visit = (placed) => {
    const cost = costOf(placed);
    if (best && compareLists(cost, best) >= 0) return;
    if (chosen.length === pods.length) {
      const rolesOn = (index) => pods.filter((_, pod) => chosen[pod] === index);
      if (admits.every((node, index) => node.inSomeOrder(rolesOn(index)))) best = cost;
      return;
    }
    const role = pods[chosen.length];
    const first = pods[chosen.length - 1] === role ? chosen.at(-1) : 0;
    for (let index = first; index < nodes.length; index++) {
      chosen.push(index);
      const more = [...placed, { role, node: nodes[index] }];
      if (keepsConstraints(gang, more) && admits[index].byTotals(pods.filter((_, pod) => chosen[pod] === index)))
        visit(more);
      chosen.pop();
    }
  };
  visit([]);
  return best;
}

export function keepsConstraints({ level, roles, groups }, placed) {
  const together = (level, isMember) =>
    new Set(placed.filter(isMember).map(({ node }) => domainOf(node, level))).size <= 1;
  const apart = (index) => {
    const own = placed.filter(({ role }) => role === index);
    return new Set(own.map(({ node }) => node)).size === own.length;
  };
  return (
    together(level, () => true) &&
    groups.every((level, group) => together(level, ({ role }) => roles[role].group === group)) &&
    roles.every(({ level, alone }, index) => together(level, ({ role }) => role === index) && (!alone || apart(index)))
  );
}

function admitter(node, roles) {
  const remembered = (judge) => {
    const verdicts = new Map();
    return (pods) => verdicts.get(String(pods)) ?? verdicts.set(String(pods), judge(pods)).get(String(pods));
  };
  const inSomeOrder = (host, pods) =>
    pods.length === 0 ||
    [...new Set(pods)].some((role) => {
      const next = host.admit(roles[role].spec);
      return next !== undefined && inSomeOrder(next, pods.toSpliced(pods.indexOf(role), 1));
    });
  return {
    byTotals: remembered(
      (pods) =>
        pods.reduce((host, role) => host?.admit(roles[role].spec), new Host({ totals: node.totals })) !== undefined,
    ),
    inSomeOrder: remembered((pods) => inSomeOrder(new Host(node), pods)),
  };
}
