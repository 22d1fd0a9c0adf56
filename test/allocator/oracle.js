// Kubernetes' own device allocator and selector compiler, from shim/cmd/dra-oracle.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { shimProgram } from "../support/oracle.js";

/** An error of Kubernetes' is part of the answer, as `error`. */
export class DeviceOracle {
  #child = spawn(shimProgram("dra-oracle"), { stdio: ["pipe", "pipe", "inherit"] });
  #waiting = [];

  constructor() {
    createInterface(this.#child.stdout).on("line", (line) => this.#waiting.shift().resolve(JSON.parse(line)));
    this.#child.on("close", () => this.#waiting.forEach(({ reject }) => reject(new Error("the oracle has exited"))));
  }

  async #ask(request) {
    if (this.#child.exitCode !== null) throw new Error("the oracle has exited");
    this.#child.stdin.write(`${JSON.stringify(request)}\n`);
    return new Promise((resolve, reject) => this.#waiting.push({ resolve, reject }));
  }

  /** Answers `{ matches }`. */
  select(selector, driver, device) {
    return this.#ask({ selector, driver, device });
  }

  /** Answers `{ nodes, seconds }`: for each node, an allocation for each of one pod's claims, or null. */
  fit(objects, claims, { repeat, consumableCapacity } = {}) {
    return this.#ask({ objects, claims, repeat, consumableCapacity });
  }

  /** Answers `{ placed, allocations }`, each with an entry or null for each pod's list of claims. */
  placeInTurn(objects, sequence, { consumableCapacity } = {}) {
    return this.#ask({ objects, sequence, consumableCapacity });
  }

  stop() {
    this.#child.stdin.end();
  }
}

/** Throws the answer's error, unless it only says that `All` would pass a claim's limit, which is a refusal. */
export function checked(answer) {
  if (answer.error && !answer.error.includes("exceeds the claim limit")) throw new Error(answer.error);
  return answer;
}

/** The oracle's allocations as a placement's `devices`. `entries` names the pod's entry for each claim. */
export const devicesOf = (allocations, entries) =>
  allocations.flatMap(({ devices }, index) =>
    devices.results.map(({ request, driver, pool, device }) => ({
      claim: entries[index],
      request,
      driver,
      pool,
      device,
    })),
  );
