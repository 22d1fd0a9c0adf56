// The chart's components beside the unmodified kube-scheduler, Job controller and garbage collector.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { job, object, podGang, topology } from "../support/objects.js";
import { program } from "./control-plane.js";
import { NodeAgent } from "./node-agent.js";
import { NAMESPACE, Release } from "./release.js";
import { Rig } from "./rig.js";

export class ChartRig extends Rig {
  logName = "operator";
  release = new Release(this.plane);
  /** What each test may leave for the rig to delete, with all that it owns. */
  owners = [job("any", 1)];

  /** Waited for once those are deleted. */
  isCleared = async () => {};

  /** `prepare` runs before the chart is installed. */
  constructor({ values, prepare = (plane) => plane.define(podGang("any", { roles: [] })[0]) } = {}) {
    super();
    Object.assign(this, { values, prepare });
  }

  async start() {
    const { plane, release } = this;
    await plane.start();
    await plane.define(topology());
    await this.prepare(plane);
    await release.install(this.values);
    this.agent = new NodeAgent(plane);
    plane.runControllers();
    plane.runScheduler("kube-scheduler", {}, program("kube-scheduler"));
    await this.restore();
  }

  async restore() {
    const isDown = (component) => this.plane.children[component]?.signalCode !== null;
    for (const component of ["service", "operator"].filter(isDown)) await this.release.start(component);
  }

  holdsNothing() {
    return this.eventually(async () => {
      assert.deepEqual((await this.release.status()).reservations, []);
      const stored = await this.plane.list(object("v1", "ConfigMap", "any", { namespace: NAMESPACE }));
      assert.deepEqual(
        stored.filter(({ metadata }) => metadata.labels?.["topofit.io/plan"]),
        [],
      );
    });
  }

  /** Waits for a spell in which the operator writes nothing, and then checks that a longer one follows. */
  async writesNothing() {
    const writes = () => this.release.metric("operator", "topofit_operator_writes_total");
    await this.eventually(async () => assert.equal(await writes(), await sleep(1000).then(writes)));
    assert.equal(await writes(), await sleep(2000).then(writes));
  }

  async checkAndClear() {
    for (const example of this.owners)
      for (const owner of await this.plane.list(example)) await this.plane.delete(owner);
    await this.eventually(() => this.isCleared(), 90_000);
    await super.checkAndClear();
    const log = this.release.logOf("operator");
    writeFileSync(this.plane.file("operator.log"), "");
    const complaints = log.split("\n").filter((line) => /"level":"(warn|error)"|not found|^[^{]/.test(line));
    assert.deepEqual(
      complaints.filter((line) => !line.includes("wait until the service answers")),
      [],
    );
  }
}
