// The kubelet's own managers, from shim/cmd/kubelet-oracle, on any number of imagined nodes.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { node, zoneReport } from "./objects.js";

export const shimProgram = (name) => fileURLToPath(new URL(`../../shim/bin/${name}`, import.meta.url));

export class Oracle {
  child = spawn(shimProgram("kubelet-oracle"), { stdio: ["pipe", "pipe", "inherit"] });
  waiting = [];

  constructor() {
    createInterface(this.child.stdout).on("line", (line) => this.waiting.shift().resolve(JSON.parse(line)));
    this.child.on("close", () => this.waiting.forEach(({ reject }) => reject(new Error("the oracle has exited"))));
  }

  async ask(name, request) {
    this.child.stdin.write(`${JSON.stringify({ node: name, ...request })}\n`);
    const answer = await new Promise((resolve, reject) => this.waiting.push({ resolve, reject }));
    if (answer.error) throw new Error(answer.error);
    return answer;
  }

  stop() {
    this.child.stdin.end();
  }
}

/** What the node has allocatable, with memory in GiB. */
export function totalsOf({ zones }) {
  const totals = { pods: 110 };
  for (const { cpus, reservedCpus = 0, memory, reservedMemory = 0, hugePages = 0, devices } of zones) {
    const own = { cpu: cpus - reservedCpus, memory: memory - reservedMemory, "hugepages-1Gi": hugePages, ...devices };
    for (const [resource, amount] of Object.entries(own)) totals[resource] = (totals[resource] ?? 0) + amount;
  }
  return totals;
}

export function nodeOf(name, machine, labels) {
  const { memory, "hugepages-1Gi": hugePages, ...counts } = totalsOf(machine);
  return node(name, { labels, has: { ...counts, memory: `${memory}Gi`, "hugepages-1Gi": `${hugePages}Gi` } });
}

export function reportOf(name, machine, { zones }) {
  const triples = (zone) =>
    Object.entries(zone).map(([resource, entry]) => [resource, [entry.capacity, entry.allocatable, entry.available]]);
  const distances = machine.zones[0].distances && machine.zones.map((zone) => zone.distances);
  return zoneReport(
    name,
    zones.map((zone) => Object.fromEntries(triples(zone))),
    { ...machine, distances },
  );
}
