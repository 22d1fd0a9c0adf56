import { exponentialBuckets, Histogram } from "prom-client";
import { MetricSet } from "../process/metrics.js";

export class Metrics extends MetricSet {
  readonly calls = new Histogram({
    name: "topofit_call_duration_seconds",
    help: "Time to answer a call.",
    labelNames: ["method", "code"],
    buckets: exponentialBuckets(0.0002, 3, 11),
    registers: [this.registry],
  });
  readonly pods = this.counter("topofit_pods_total", "Pods in requests to reserve, by outcome.", ["outcome"]);
  readonly waits = new Histogram({
    name: "topofit_wait_seconds",
    help: "Time from the creation of a gang or lone pod to its placement.",
    labelNames: ["queue"],
    buckets: [1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600],
    registers: [this.registry],
  });
  readonly preemptions = this.counter("topofit_preemptions_total", "Decisions to evict for some work.", []);
  readonly evictions = this.counter("topofit_evicted_pods_total", "Pods chosen for eviction, by their queue.", [
    "queue",
  ]);
  readonly kubeletRefusals = this.counter("topofit_kubelet_refusals_total", "Bound pods that a kubelet refused.", []);
  readonly conflicts = this.counter(
    "topofit_replans_total",
    "Plans made again because their nodes changed meanwhile.",
    [],
  );
  readonly unreadable = this.counter(
    "topofit_unreadable_objects_total",
    "Objects from the API server that could not be read.",
    ["kind"],
  );
}
