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
