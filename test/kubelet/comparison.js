// Gives the engine and the kubelet's own code the same node and pods, and notes where they differ.
import { podObject, requestOf } from "../reference/host.js";
import { place } from "../support/engine.js";
import { nodeOf, reportOf, totalsOf } from "../support/oracle.js";
import { settingsFor } from "./machines.js";

/** Undefined if they agree. A pod's zones agree if they are the kubelet's choice, and hold all that it was given. */
function differenceOf(placement, { admitted, hints, used }, machine) {
  if (!placement || !admitted) return placement ? "false accept" : admitted ? "false refusal" : undefined;
  // On a node of one zone, the kubelet writes that zone as no choice at all.
  const chosen = (container) => hints[container] ?? (machine.zones.length === 1 ? [0] : []);
  const agrees = ([container, zones]) =>
    String(zones) === String(chosen(container)) && (used[container] ?? []).every((zone) => zones.includes(zone));
  return Object.entries(placement.numa ?? {}).every(agrees) ? undefined : "other zones";
}

const SPLIT = "the split within several zones";

/** What decides the fate of a pod's later containers, and depends on the layout of cores or on a device plugin. */
const unknownWithin = ({ skippedReuse, splitBeforeLast }) =>
  (skippedReuse && "which CPUs are reused") || (splitBeforeLast && SPLIT);

export class Comparison {
  /** Each is `{ difference, unknown, admitted }`. `unknown` names what the kubelet knew and no report can say. */
  outcomes = [];

  constructor(oracle, machine, specs) {
    Object.assign(this, { oracle, machine, specs, node: nodeOf("n", machine), settings: settingsFor(machine) });
  }

  pod(index, fields) {
    return podObject(`p${index}`, this.specs[index], { metadata: { uid: `${index}` }, ...fields });
  }

  /** The node's totals are the scheduler's check, and no part of the managers. */
  fitsTotals(indexes) {
    const wanted = (resource) => indexes.reduce((sum, index) => sum + requestOf(this.specs[index], resource), 0);
    return Object.entries(totalsOf(this.machine)).every(([resource, total]) => wanted(resource) <= total);
  }

  note(placement, verdict, unknown, context) {
    const difference = differenceOf(placement, verdict, this.machine);
    this.outcomes.push({ difference, unknown, admitted: verdict.admitted, ...(difference && { verdict, ...context }) });
    return difference;
  }

  /** Each pod is judged from a fresh report, after any of the running pods has left. */
  async fromReports(departures) {
    let state = await this.oracle.ask("n", { boot: this.machine });
    const running = [];
    for (const index of this.specs.keys()) {
      for (const gone of running.splice(departures[index], 1))
        state = await this.oracle.ask("n", { remove: `${gone}` });
      if (!this.fitsTotals([...running, index])) continue;
      const residents = running.map((other) => this.pod(other, { nodeName: "n" }));
      const objects = [this.node, reportOf("n", this.machine, state), residents, this.pod(index)];
      const result = await place(objects, this.settings);
      const verdict = await this.oracle.ask("n", { admit: this.pod(index), start: `${index}` });
      const unknown =
        (state.hasLeftovers && "leftovers of init containers") ||
        (state.hasWideMemory && "memory groups") ||
        unknownWithin(verdict);
      this.note(result.placements[0], verdict, unknown, { objects });
      if (verdict.admitted) running.push(index);
      state = verdict;
    }
    return this.outcomes;
  }

  /** All pods are planned at once from the idle node's report. After a difference, the two are no longer comparable. */
  async fromOnePlan() {
    const idle = await this.oracle.ask("n", { boot: this.machine });
    const objects = [this.node, reportOf("n", this.machine, idle), ...this.specs.map((_, index) => this.pod(index))];
    const { placements } = await place(objects, this.settings);
    const running = [];
    let unknown;
    for (const index of this.specs.keys()) {
      if (!this.fitsTotals([...running, index])) continue;
      const verdict = await this.oracle.ask("n", { admit: this.pod(index) });
      unknown ||= unknownWithin(verdict);
      const placement = placements.find(({ pod }) => pod === `default/p${index}`);
      if (this.note(placement, verdict, unknown, { objects, index })) break;
      unknown ||= verdict.admitted && verdict.split && SPLIT;
      if (verdict.admitted) running.push(index);
    }
    return this.outcomes;
  }
}
