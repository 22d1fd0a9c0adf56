// The service's state in this process, on a clock that the tests move.
import { pino } from "pino";
import { PlaceResponse } from "../../dist/generated/topofit/v1/service.js";
import { Feed } from "../../dist/server/feed.js";
import { Leadership } from "../../dist/server/leadership.js";
import { Live } from "../../dist/server/live.js";
import { Metrics } from "../../dist/server/metrics.js";
import { Service } from "../../dist/server/service.js";
import { kernel, workersOn } from "./engine.js";
import { fileOf, placing } from "./service.js";

export const SETTLE_MS = 120_000;
const [log, metrics, patient] = [pino({ level: "silent" }), new Metrics(), { check() {} }];

export async function serviceOn(objects, solver = kernel, settings = {}, longSolver = solver) {
  let [nowMs, calls] = [Date.parse("2026-06-01T00:00:00Z"), 0];
  const live = new Live({ settleMs: SETTLE_MS, ...settings }, log, () => nowMs);
  const service = new Service(
    live,
    new Feed(live.view, metrics, log),
    new Leadership(() => 1, 0),
    workersOn(solver, longSolver),
    metrics,
  );
  const push = (objects, deletions = []) =>
    service.push({ requestId: `${++calls}`, files: [fileOf(objects)], deletions: [fileOf(deletions)] });
  await push(objects);
  const reserve = async (pods, fields) =>
    PlaceResponse.decode(PlaceResponse.encode(await service.place(placing(pods, fields), patient)).finish());
  return {
    service,
    push,
    reserve,
    fits: async (pods) => (await reserve(pods, { reserve: false })).unplaced.length === 0,
    unsettled: () => service.status().unsettledPods,
    bind: (pod, nodeName = "n", status = { phase: "Pending" }) =>
      push({ ...pod, spec: { ...pod.spec, nodeName }, status }),
    start(pod, nodeName) {
      return this.bind(pod, nodeName, { phase: "Running", startTime: new Date(nowMs).toISOString() });
    },
    now: () => new Date(nowMs).toISOString(),
    wait(ms) {
      nowMs += ms;
      service.tick();
    },
  };
}
