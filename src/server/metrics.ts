import { collectDefaultMetrics, Counter, exponentialBuckets, Gauge, Histogram, Registry } from "prom-client";

export class Metrics {
  readonly registry = new Registry();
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
  readonly watches = this.counter("topofit_watch_events_total", "Lists and watches begun, and failures of either.", [
    "kind",
    "event",
  ]);
  readonly unreadable = this.counter(
    "topofit_unreadable_objects_total",
    "Objects from the API server that could not be read.",
    ["kind"],
  );

  constructor() {
    collectDefaultMetrics({ register: this.registry });
  }

  gauge(name: string, help: string, read: () => number | boolean): void {
    const gauge: Gauge = new Gauge({
      name,
      help,
      registers: [this.registry],
      collect: () => gauge.set(Number(read())),
    });
  }

  private counter(name: string, help: string, labelNames: string[]): Counter {
    return new Counter({ name, help, labelNames, registers: [this.registry] });
  }
}
