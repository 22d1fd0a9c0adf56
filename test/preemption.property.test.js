// Preemption and quotas on small GPU clusters, against a judge that tries every way in which pods may lie in zones.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { place } from "./support/engine.js";
import { disruptionBudget, inGroup, node, pod, podGroup, quota, RACK, range, zoneReport } from "./support/objects.js";
import { between, holdsFor, listOf, rarely } from "./support/property.js";

const ZONE_GPUS = 4;
const NAMESPACES = ["a", "b", "c"];
const sum = (items, of = ({ gpu }) => gpu) => items.reduce((total, item) => total + of(item), 0);

const namespace = fc.constantFrom(...NAMESPACES);
const resident = fc.record({
  gpu: between(1, 4),
  namespace,
  priority: between(0, 3),
  group: rarely(3, between(0, 1)),
  guarded: rarely(6, fc.constant(true)),
});
const work = fc.record({
  gpu: between(1, 4),
  count: between(1, 4),
  namespace,
  priority: between(1, 4),
  inRack: fc.boolean(),
});
const world = (works) =>
  fc.record({
    nodes: listOf(
      fc.record({ rack: between(0, 1), hasReport: fc.boolean(), zones: listOf(listOf(resident, 1, 4), 2) }),
      1,
      4,
    ),
    limits: rarely(2, listOf(fc.record({ min: between(0, 16), extra: between(0, 16) }), 2)),
    spare: between(0, 1),
    allowance: between(0, 2),
    works: listOf(work, 1, works),
  });

class Judge {
  constructor({ nodes, limits, spare, allowance, works }) {
    Object.assign(this, {
      allowance,
      spare,
      quotas: Object.fromEntries((limits ?? []).map((limit, i) => [NAMESPACES[i], limit])),
    });
    this.nodes = nodes.map((own, index) => ({ ...own, name: `n${index}` }));
    this.running = this.nodes.flatMap(({ name, zones }) =>
      zones.flatMap((pods, zone) =>
        pods
          .filter((_, index) => sum(pods.slice(0, index + 1)) <= ZONE_GPUS)
          .map((one, index) => {
            const [own, gang] = [
              `${name}-${zone}-${index}`,
              one.group === undefined ? undefined : `${one.namespace}/v${one.group}`,
            ];
            return {
              ...one,
              name: own,
              id: `${one.namespace}/${own}`,
              node: name,
              zone,
              gang,
              priority: gang ? one.group : one.priority,
            };
          }),
      ),
    );
    this.works = works.map((one, index) => ({ ...one, name: `w${index}` }));
  }

  membersOf = (gang) => this.running.filter((one) => one.gang === gang);
  minOf = (gang) => Math.max(1, this.membersOf(gang).length - this.spare);
  on = (name) => this.running.filter((one) => one.node === name);
  used = (namespace, gone) => sum(this.running.filter((one) => one.namespace === namespace && !gone.has(one)));

  objects() {
    const group = (name, namespace, min, fields) => {
      const made = podGroup(name, min, fields);
      return { ...made, metadata: { ...made.metadata, namespace } };
    };
    const free = (name, zone) => ZONE_GPUS - sum(this.on(name).filter((one) => one.zone === zone));
    return [
      this.nodes.map(({ name, rack, hasReport }) => [
        node(name, { has: { gpu: 2 * ZONE_GPUS }, labels: { [RACK]: `r${rack}` } }),
        hasReport
          ? zoneReport(
              name,
              range(2, (zone) => ({ gpu: [ZONE_GPUS, free(name, zone)] })),
            )
          : [],
      ]),
      Object.entries(this.quotas).map(([namespace, { min, extra }]) =>
        quota(namespace, { gpu: min }, { gpu: min + extra }),
      ),
      disruptionBudget({ guarded: "yes" }, { maxUnavailable: this.allowance }, { namespace: "a" }),
      [...new Set(this.running.flatMap(({ gang }) => gang ?? []))].map((id) =>
        group(id.slice(2), id[0], this.minOf(id)),
      ),
      this.running.map(({ name, namespace, gpu, priority, node: nodeName, gang, guarded }) =>
        pod(name, {
          namespace,
          priority,
          nodeName,
          wants: { gpu },
          labels: { ...(gang && inGroup(gang.slice(2))), ...(guarded && { guarded: "yes" }) },
        }),
      ),
      this.works.map(({ name, namespace, gpu, count, priority, inRack }) => [
        group(name, namespace, count, { required: inRack ? RACK : undefined }),
        range(count, (index) =>
          pod(`${name}-${index}`, { namespace, priority, wants: { gpu }, labels: inGroup(name) }),
        ),
      ]),
    ];
  }

  /** What is free in its zones without these pods, for every assignment that matches its report. */
  outcomes({ name, hasReport }, gone) {
    const pods = this.on(name);
    if (!hasReport) return [[2 * ZONE_GPUS - sum(pods.filter((one) => !gone.has(one)))]];
    const inZone = (bits, zone) => pods.filter((_, index) => ((bits >> index) & 1) === zone);
    return range(2 ** pods.length)
      .filter((bits) => sum(inZone(bits, 0)) === sum(pods.filter(({ zone }) => zone === 0)))
      .map((bits) => range(2, (zone) => ZONE_GPUS - sum(inZone(bits, zone).filter((one) => !gone.has(one)))));
  }

  isAllowed(namespace, wanted, gone, placed = () => 0) {
    const own = this.quotas[namespace];
    const used = (name) => this.used(name, gone) + placed(name);
    const [all, mins] = [sum(Object.keys(this.quotas), used), sum(Object.values(this.quotas), ({ min }) => min)];
    return !own || (used(namespace) + wanted <= own.min + own.extra && all + wanted <= mins);
  }

  fits({ gpu, count, namespace, inRack }, gone) {
    const slots = (own) =>
      Math.min(...this.outcomes(own, gone).map((zones) => sum(zones, (free) => Math.floor(free / gpu))));
    const domains = inRack ? range(2, (rack) => this.nodes.filter((own) => own.rack === rack)) : [this.nodes];
    return this.isAllowed(namespace, gpu * count, gone) && domains.some((nodes) => sum(nodes, slots) >= count);
  }

  reclaims = ({ namespace, gpu, count }) =>
    this.used(namespace, new Set()) + gpu * count <= this.quotas[namespace]?.min;

  mayTake(work, victim) {
    const [own, other] = [this.quotas[work.namespace], this.quotas[victim.namespace]];
    if (this.reclaims(work)) return other !== own && this.used(victim.namespace, new Set()) > other?.min;
    return other === own && victim.priority < work.priority;
  }

  leavesGangsWhole(gone) {
    const left = (gang) => this.membersOf(gang).filter((one) => !gone.has(one)).length;
    return this.running.every(({ gang }) => !gang || left(gang) === 0 || left(gang) >= this.minOf(gang));
  }

  /** What holds for any number of turns. Returns the victims. */
  check({ placements, evictions }) {
    const gone = new Set(evictions.map(({ pod }) => this.running.find(({ id }) => id === pod)));
    assert.equal(gone.size, evictions.length, "a pod is evicted twice");
    const workOf = (gang) => this.works.find(({ namespace, name }) => `${namespace}/${name}` === gang);
    const started = [...new Set(placements.map(({ gang }) => workOf(gang)))];
    const placedIn = (namespace) => sum(started, (work) => (work.namespace === namespace ? work.gpu * work.count : 0));
    assert.equal(
      placements.length,
      sum(started, ({ count }) => count),
    );
    for (const eviction of evictions) assert.ok(started.includes(workOf(eviction.for)), "an eviction is futile");
    for (const { namespace } of started) assert.ok(this.isAllowed(namespace, 0, gone, placedIn), "a quota is exceeded");
    assert.ok(this.leavesGangsWhole(gone), "a gang is left below its minimum");
    assert.ok([...gone].filter(({ guarded, namespace }) => guarded && namespace === "a").length <= this.allowance);

    for (const [namespace, { min }] of Object.entries(this.quotas)) {
      const taken = evictions.filter(({ pod, for: other }) => pod[0] === namespace && other[0] !== namespace);
      const victims = [...gone].filter(({ id }) => taken.some(({ pod }) => pod === id));
      const largest = Math.max(
        ...victims.map((one) => sum(one.gang ? victims.filter(({ gang }) => gang === one.gang) : [one])),
      );
      const beforeLast = this.used(namespace, new Set(victims)) + placedIn(namespace) + largest;
      assert.ok(victims.length === 0 || beforeLast > min, "a guarantee is taken");
    }
    for (const own of this.nodes) {
      for (const zones of this.outcomes(own, gone)) {
        for (const { gang } of placements.filter(({ node }) => node === own.name)) {
          const zone = zones.findIndex((free) => free >= workOf(gang).gpu);
          assert.ok(zone >= 0, `${own.name} may refuse a pod`);
          zones[zone] -= workOf(gang).gpu;
        }
      }
    }
    return gone;
  }
}

test("for one gang: the victims are allowed and enough, none can be spared, and none outranks a set that would do", async () => {
  let preemptions = 0;
  await holdsFor(2000, world(1), async (given) => {
    const judge = new Judge(given);
    const [work] = judge.works;
    const result = await place(judge.objects(), { preempt: true });
    const gone = judge.check(result);
    preemptions += Number(gone.size > 0);
    for (const victim of gone) {
      assert.ok(judge.mayTake(work, victim), `${victim.id} may not be taken`);
      for (const spared of [[victim], victim.gang ? judge.membersOf(victim.gang) : [victim]]) {
        const fewer = new Set([...gone].filter((other) => !spared.includes(other)));
        assert.ok(!judge.leavesGangsWhole(fewer) || !judge.fits(work, fewer), `${victim.id} could have been spared`);
      }
    }
    // With a budget, or a limit on what may be taken back, the choice is a greedy one.
    if (judge.reclaims(work) || judge.running.some(({ guarded, namespace }) => guarded && namespace === "a")) return;
    const below = (priority) =>
      new Set(judge.running.filter((one) => judge.mayTake(work, one) && one.priority < priority));
    assert.equal(result.placements.length > 0, judge.fits(work, below(Infinity)));
    if (gone.size > 0) assert.ok(!judge.fits(work, below(Math.max(...[...gone].map(({ priority }) => priority)))));
  });
  assert.ok(preemptions > 150, `only ${preemptions} cases had evictions`);
});

test("for a queue: no quota is exceeded, no guarantee taken, no eviction futile and no pod refused", () =>
  holdsFor(1500, fc.tuple(world(4), fc.boolean()), async ([given, preempt]) => {
    const judge = new Judge(given);
    const gone = judge.check(await place(judge.objects(), { preempt }));
    assert.ok(preempt || gone.size === 0);
  }));
