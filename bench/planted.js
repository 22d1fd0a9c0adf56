// Gangs that are known to fit: each pod is seated in a zone at random, and the nodes are then filled around them.
import { diceFor } from "../dist/queries/simulate/shuffle.js";
import { node, podGang, RACK, range, topology, zoneReport } from "../test/support/objects.js";

const ZONE = [48, 4];
const [WORKERS, LEADERS] = [
  [
    [8, 1],
    [20, 1],
    [12, 2],
    [24, 3],
    [32, 4],
  ],
  [
    [4, 0],
    [28, 0],
    [16, 1],
  ],
];
const plus = (a, b, sign = 1) => a.map((amount, index) => amount + sign * b[index]);
const holds = (room, amounts) => room.every((amount, index) => amount >= amounts[index]);
const spelt = ([cpu, gpu]) => ({ cpu, memory: "1Gi", ...(gpu > 0 && { gpu }) });

/** Two to four groups of a leader and its workers, each within a rack, which Kueue can express as pod set groups. */
export function planted(seed) {
  const below = diceFor(seed);
  const pick = (items) => items[below(items.length)];
  const hosts = range(24, (index) => ({ name: `n${index}`, rack: `r${index % 4}`, free: range(2, () => [0, 0]) }));
  const roles = range(2 + below(3)).flatMap((group) => {
    const rack = `r${group}`;
    return [
      [`w${group}`, pick(WORKERS), 2 + below(7)],
      [`l${group}`, pick(LEADERS), 1],
    ].map(([name, amounts, count]) => ({ name, amounts, count, group, rack }));
  });
  for (const { amounts, count, rack } of roles) {
    for (const _ of range(count)) {
      const zones = hosts.flatMap((host) => (host.rack === rack ? host.free : []));
      const zone = pick(zones.filter((free) => holds(ZONE, plus(free, amounts))));
      zone.splice(0, 2, ...plus(zone, amounts));
    }
  }
  for (const host of hosts) host.free = host.free.map((free) => plus(free, [below(7), Number(below(12) === 0)]));
  const nodes = hosts.map(({ name, rack, free }) => {
    const [cpu, gpu] = plus(...free);
    return node(name, { has: { cpu, gpu }, labels: { [RACK]: rack } });
  });
  const reports = hosts.map(({ name, free }) =>
    zoneReport(
      name,
      free.map(([cpu, gpu]) => ({ cpu: [64, cpu], gpu: [8, gpu] })),
    ),
  );
  const groups = range(roles.length / 2, (group) => ({
    name: `g${group}`,
    roles: [`w${group}`, `l${group}`],
    required: RACK,
  }));
  const gang = podGang("gang", {
    roles: roles.map(({ name, count, amounts }) => ({ name, count, wants: spelt(amounts) })),
    groups,
  });

  /** Whether the kubelets admit these `[role, node]` pairs in this order, each in the lowest zone that holds it. */
  const admits = (seats) => {
    const free = new Map(hosts.map((host) => [host.name, [...host.free]]));
    return seats.every(([role, name]) => {
      const [zones, { amounts }] = [free.get(name), roles.find((own) => own.name === role)];
      const zone = zones.findIndex((room) => holds(room, amounts));
      return zone >= 0 && (zones[zone] = plus(zones[zone], amounts, -1));
    });
  };
  return {
    nodes,
    objects: [topology([RACK]), nodes, reports, gang],
    roles: roles.map((role) => ({ ...role, wants: spelt(role.amounts) })),
    admits,
  };
}
