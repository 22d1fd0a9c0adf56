import { collectDefaultMetrics, Counter, Gauge, Registry } from "prom-client";

export class MetricSet {
  readonly registry = new Registry();
  readonly watches = this.counter("topofit_watch_events_total", "Lists and watches begun, and failures of either.", [
    "kind",
    "event",
  ]);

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

  counter(name: string, help: string, labelNames: string[]): Counter {
    return new Counter({ name, help, labelNames, registers: [this.registry] });
  }
}
