// The chart's components beside the unmodified kube-scheduler, Job controller and garbage collector.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { job, object, podGang, RACK, topology } from "../support/objects.js";
import { program } from "./control-plane.js";
import { NodeAgent } from "./node-agent.js";
import { NAMESPACE, Release } from "./release.js";
import { Rig } from "./rig.js";

export class ChartRig extends Rig {
  logName = "operator";
  release = new Release(this.plane);
  /** What each test may leave for the rig to delete, with all that it owns. */
  owners = [job("any", 1)];

  /** An object for each webhook configuration. */
  admitted = [job("any", 1, { required: RACK })];

  /** A warning that the present test has provoked. */
  expectedComplaint;

  /** Waited for once those are deleted. */
  isCleared = async () => {};

  /** `prepare` runs before the chart is installed. `controllers` are further ones of kube-controller-manager. */
  constructor({ values, controllers, prepare = (plane) => plane.define(podGang("any", { roles: [] })[0]) } = {}) {
    super();
    Object.assign(this, { values, controllers, prepare });
  }

  async start() {
    const { plane, release } = this;
    await plane.start();
    await plane.define(topology());
    await this.prepare(plane);
    await release.install(this.values);
    this.agent = new NodeAgent(plane, (...objects) => this.create(objects));
    // The chart's components run as processes, so no controller may make pods of them.
    for (const own of this.controllers ? await plane.list(object("apps/v1", "Deployment", "any")) : [])
      await plane.request("PATCH", plane.urlOf(own), { spec: { replicas: 0 } });
    plane.runControllers(this.controllers);
    plane.runScheduler("kube-scheduler", {}, program("kube-scheduler"));
    await this.restore();
  }

  async restore() {
    const isDown = (component) => this.plane.children[component]?.signalCode !== null;
    const down = ["service", "operator"].filter(isDown);
    for (const component of down) await this.release.start(component);
    if (down.includes("operator")) await this.release.isTrusted(this.admitted);
  }

  status() {
    return this.release.status();
  }

  holdsNothing() {
    return this.eventually(async () => {
      assert.deepEqual((await this.status()).reservations, []);
      const stored = await this.plane.list(object("v1", "ConfigMap", "any", { namespace: NAMESPACE }));
      assert.deepEqual(
        stored.filter(({ metadata }) => metadata.labels?.["topofit.io/plan"]),
        [],
      );
    });
  }

  /** Waits for three seconds in which the operator writes nothing. A slow machine only makes that later. */
  async writesNothing() {
    const writes = () => this.release.metric("operator", "topofit_operator_writes_total");
    await this.eventually(async () => assert.equal(await writes(), await sleep(3000).then(writes)));
  }

  async checkAndClear() {
    for (const example of this.owners)
      for (const owner of await this.plane.list(example)) await this.plane.delete(owner);
    await this.eventually(() => this.isCleared(), 90_000);
    await super.checkAndClear();
    const [log, expected] = [this.release.logOf("operator"), this.expectedComplaint];
    this.expectedComplaint = undefined;
    writeFileSync(this.plane.file("operator.log"), "");
    const complaints = log.split("\n").filter((line) => /"level":"(warn|error)"|not found|^[^{]/.test(line));
    // The tests' Lease is so short that a busy machine can be late with a renewal.
    const excused = /wait until the service answers|no end of the answer.*the Lease/;
    assert.deepEqual(
      complaints.filter((line) => !excused.test(line) && !expected?.test(line)),
      [],
    );
  }
}
