// The kubelet's admission as plainly as it can be written: every mask, and every combination of hints.
// It shares nothing with the kernel. A mask is a list of zone indexes.
//
// A machine is { policy, scope, closest, distances, threadsPerCore, zones }, and a zone maps each resource that it
// lists to { capacity, allocatable, available }. A pod is { guaranteed, containers: [{ name, kind, wants }] }.

const isMemory = (resource) => resource === "memory" || resource.startsWith("hugepages-");
const sum = (values) => values.reduce((total, value) => total + value, 0);
const valueOf = (mask) => sum(mask.map((zone) => 2 ** zone));
const same = (a, b) => String(a) === String(b);

export class Kubelet {
  constructor(machine) {
    this.machine = machine;
    this.all = machine.zones.map((_, zone) => zone);
    this.masks = [];
    for (let value = 1; value < 2 ** this.all.length; value++)
      this.masks.push(this.all.filter((zone) => (value >> zone) & 1));
    this.free = machine.zones.map((zone) =>
      Object.fromEntries(Object.entries(zone).map(([name, { available }]) => [name, available])),
    );
    this.groups = machine.zones.map((zone, index) =>
      Object.entries(zone).some(([name, { available, allocatable }]) => isMemory(name) && available < allocatable)
        ? [index]
        : undefined,
    );
  }

  copy() {
    return Object.assign(Object.create(Kubelet.prototype), this, {
      free: this.free.map((zone) => ({ ...zone })),
      groups: [...this.groups],
    });
  }

  /** Returns the kubelet after admitting the pod, with `numa` by container, or undefined if it refuses. */
  admit(pod) {
    const next = this.copy();
    Object.assign(next, { pool: {}, memoryPool: {}, numa: {} });
    const { policy, scope } = this.machine;
    let hint = { mask: undefined, preferred: false };
    if (policy !== "none" && scope === "pod") hint = next.merge(next.podDemand(pod));
    for (const container of pod.containers) {
      const demand = next.demand(pod, container);
      if (policy !== "none" && scope === "container") hint = next.merge(demand);
      if (!hint.preferred && (policy === "restricted" || policy === "single-numa-node")) return undefined;
      if (!next.allocate(demand, hint, container.kind === "init")) return undefined;
      const mask = hint.mask ?? this.all;
      const spilt = Object.keys(demand).some(isMemory) && !same(next.groups[mask[0]] ?? [], mask);
      if (hint.preferred && hint.informed && !spilt) next.numa[container.name] = mask;
    }
    return next;
  }

  manages(resource) {
    const lists = (name, field) => this.machine.zones.some((zone) => zone[name]?.[field] > 0);
    if (isMemory(resource)) return lists("memory", "allocatable") && lists(resource, "allocatable");
    return lists(resource, resource === "cpu" ? "allocatable" : "capacity");
  }

  demand({ guaranteed }, { wants }) {
    const pins = ([resource, amount]) =>
      this.manages(resource) &&
      (isMemory(resource) ? guaranteed : resource !== "cpu" || (guaranteed && Number.isInteger(amount)));
    return Object.fromEntries(Object.entries(wants).filter(pins));
  }

  podDemand(pod) {
    const total = {};
    for (const resource of new Set(pod.containers.flatMap((container) => Object.keys(this.demand(pod, container))))) {
      const of = (containers, ...kinds) =>
        sum(
          containers
            .filter(({ kind }) => kinds.includes(kind))
            .map((container) => this.demand(pod, container)[resource] ?? 0),
        );
      if (isMemory(resource) && !pod.containers.some(({ kind, wants }) => kind === "app" && resource in wants))
        continue;
      const phases = pod.containers.map(
        (container, index) => of([container], "init") + of(pod.containers.slice(0, index), "sidecar"),
      );
      total[resource] = Math.max(of(pod.containers, "app", "sidecar"), ...phases);
    }
    return total;
  }

  freeIn(mask, resource) {
    return sum(mask.map((zone) => this.free[zone][resource] ?? 0));
  }

  sizeOf(mask, resource, field) {
    return sum(mask.map((zone) => this.machine.zones[zone][resource]?.[field] ?? 0));
  }

  pooled(resource) {
    return (this.pool[resource] ??= this.all.map(() => 0));
  }

  narrowest(holds) {
    return Math.min(this.all.length, ...this.masks.filter(holds).map((mask) => mask.length));
  }

  countedHints(resource, amount) {
    const pool = this.pooled(resource);
    const width = this.narrowest((mask) => this.sizeOf(mask, resource, "capacity") >= amount);
    return this.masks
      .filter((mask) => this.all.every((zone) => pool[zone] === 0 || mask.includes(zone)))
      .filter((mask) => this.freeIn(mask, resource) + sum(pool) >= amount)
      .map((mask) => ({ mask, preferred: mask.length === width }));
  }

  keepsGroups(mask) {
    return mask.every((zone) => !this.groups[zone] || same(this.groups[zone], mask));
  }

  memoryHints(types) {
    const width = this.narrowest((mask) =>
      types.every(([type, amount]) => this.sizeOf(mask, type, "allocatable") >= amount),
    );
    return this.masks
      .filter((mask) => this.keepsGroups(mask))
      .filter((mask) =>
        types.every(([type, amount]) => this.freeIn(mask, type) + (this.memoryPool[`${mask} ${type}`] ?? 0) >= amount),
      )
      .map((mask) => ({ mask, preferred: mask.length === width }));
  }

  merge(demand) {
    const { policy, closest, distances } = this.machine;
    const types = Object.entries(demand).filter(([resource]) => isMemory(resource));
    const memory = types.length > 0 ? this.memoryHints(types) : [];
    let lists = Object.entries(demand).flatMap(([resource, amount]) => {
      if (isMemory(resource)) return memory.length > 0 ? [memory] : [];
      const hints = this.countedHints(resource, amount);
      return [hints.length > 0 ? hints : [{ mask: undefined, preferred: false }]];
    });
    const informed = lists.some((hints) => hints[0].mask);
    if (policy === "single-numa-node")
      lists = lists.map((hints) => hints.filter(({ mask, preferred }) => preferred && mask.length === 1));

    const combinations = lists.reduce(
      (partial, hints) => partial.flatMap((chosen) => hints.map((hint) => [...chosen, hint])),
      [[]],
    );
    const results = combinations
      .map((hints) => ({
        mask: this.all.filter((zone) => hints.every(({ mask }) => mask?.includes(zone) ?? true)),
        preferred: hints.every(({ mask, preferred }) => preferred && same(mask, hints[0].mask)),
      }))
      .filter(({ mask }) => mask.length > 0);

    const ideal = Math.max(
      0,
      ...lists.map((hints) => (hints[0]?.mask ? Math.min(...hints.map(({ mask }) => mask.length)) : 0)),
    );
    const byDistance = closest && distances && policy !== "single-numa-node";
    const merit = ({ mask, preferred }) => [
      preferred ? 0 : 1,
      preferred || mask.length > ideal ? mask.length : -mask.length,
      byDistance ? sum(mask.flatMap((from) => mask.map((to) => distances[from][to]))) : 0,
      valueOf(mask),
    ];
    const best = least(results, merit) ?? { mask: this.all, preferred: false };
    return {
      ...best,
      informed,
      mask: policy === "single-numa-node" && same(best.mask, this.all) ? undefined : best.mask,
    };
  }

  allocate(demand, hint, isInit) {
    const types = Object.entries(demand).filter(([resource]) => isMemory(resource));
    const counted = Object.entries(demand).filter(([resource]) => !isMemory(resource));
    return (
      counted.every(([resource, amount]) => this.allocateCounted(resource, amount, hint.mask ?? [], isInit)) &&
      (types.length === 0 || this.allocateMemory(types, hint, isInit))
    );
  }

  hasWholeCores(amount) {
    const threads = this.machine.threadsPerCore;
    const besideReserved = ({ cpu }) => (threads - ((cpu.capacity - cpu.allocatable) % threads)) % threads;
    const free = (zone, id) => Math.max(0, this.free[id].cpu - besideReserved(zone));
    return !threads || (amount % threads === 0 && sum(this.machine.zones.map(free)) >= amount);
  }

  /** Within a wide mask it follows the rule of thumb that docs/numa.md states, since the real split is not knowable. */
  allocateCounted(resource, amount, mask, isInit) {
    if (resource === "cpu" && !this.hasWholeCores(amount)) return false;
    const pool = this.pooled(resource);
    const outside = this.all.filter((zone) => !mask.includes(zone));
    const taken = this.all.map(() => 0);
    const takeOne = (zone) => {
      if (pool[zone] > 0) pool[zone]--;
      else this.free[zone][resource]--;
      taken[zone]++;
      amount--;
    };
    const stock = (zone) => (this.free[zone][resource] ?? 0) + pool[zone];
    for (const zone of resource === "cpu" ? mask : this.all) while (amount > 0 && pool[zone] > 0) takeOne(zone);
    for (const zones of [mask, outside]) {
      for (const zone of resource === "cpu" ? zones : []) {
        if (stock(zone) === this.sizeOf([zone], resource, "capacity") && stock(zone) <= amount)
          while (stock(zone) > 0) takeOne(zone);
      }
      const stocked = () => zones.filter((zone) => stock(zone) > 0);
      while (amount > 0 && stocked().length > 0)
        takeOne(least(stocked(), (zone) => [resource === "cpu" ? stock(zone) : -stock(zone)]));
    }
    if (isInit) for (const zone of this.all) pool[zone] += taken[zone];
    return amount === 0;
  }

  allocateMemory(types, hint, isInit) {
    const bestContaining = (zones) =>
      least(
        this.memoryHints(types).filter(({ mask }) => zones.every((zone) => mask.includes(zone))),
        ({ mask, preferred }) => [preferred ? 0 : 1, mask.length, valueOf(mask)],
      );
    let chosen = hint.mask ? hint : bestContaining([]);
    if (chosen && types.some(([type, amount]) => this.freeIn(chosen.mask, type) < amount))
      chosen = bestContaining(chosen.mask);
    if (!chosen || (hint.preferred && !chosen.preferred)) return false;
    const { mask } = chosen;
    if (mask.length > 1 && !this.keepsGroups(mask)) return false;

    for (const [type, amount] of types) {
      const reusable = this.memoryPool[`${mask} ${type}`] ?? 0;
      let owed = Math.max(0, amount - reusable);
      for (const zone of mask) {
        const share = Math.min(owed, this.free[zone][type] ?? 0);
        this.free[zone][type] = (this.free[zone][type] ?? 0) - share;
        owed -= share;
      }
      this.memoryPool[`${mask} ${type}`] = isInit ? Math.max(reusable, amount) : Math.max(0, reusable - amount);
    }
    for (const zone of mask) this.groups[zone] = mask;
    return true;
  }
}

export function compareLists(a, b) {
  const index = a.findIndex((value, i) => value !== b[i]);
  return index < 0 ? 0 : a[index] - b[index];
}

/** The first item whose list of figures is least. */
export function least(items, figures) {
  return items.reduce(
    (best, item) => (best === undefined || compareLists(figures(item), figures(best)) < 0 ? item : best),
    undefined,
  );
}
