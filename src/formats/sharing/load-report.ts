// A load-watcher's answer, or the metrics API's NodeMetricsList.
import type { LoadReport, NodeLoad, Usage } from "../../model/load.js";
import { CPU, MEMORY } from "../../model/quantity.js";
import { Field } from "../field.js";

export function readLoadReport(value: unknown): LoadReport {
  const report = new Field(value);
  if (report.get("items").present) return readNodeMetrics(report.get("items").items());
  const nodes = report.get("data").get("NodeMetricsMap");
  if (!nodes.present) report.fail("expected a load-watcher's data.NodeMetricsMap, or a NodeMetricsList");
  const loadOf = (name: string): [string, NodeLoad] => {
    const metrics = nodes.get(name).get("metrics").items();
    return [name, { cpu: readUsage(metrics, "CPU"), memory: readUsage(metrics, "Memory") }];
  };
  const endMs = 1000 * report.get("window").get("end").integer(0, Number.MAX_SAFE_INTEGER);
  return { endMs, nodes: new Map(Object.keys(nodes.mapping()).map(loadOf)) };
}

function readUsage(metrics: readonly Field[], type: string): Usage | undefined {
  const shareOf = (...operators: string[]): number | undefined => {
    const value = metrics
      .findLast((one) => one.get("type").value === type && operators.includes(one.get("operator").optionalText() ?? ""))
      ?.get("value");
    if (!value) return undefined;
    const percent = value.number() >= 0 ? value.number() : value.expected("a percentage");
    return Math.min(1, percent / 100);
  };
  const mean = shareOf("AVG") ?? shareOf("Latest", "");
  return mean === undefined ? undefined : { mean, deviation: shareOf("STD") ?? 0 };
}

function readNodeMetrics(items: readonly Field[]): LoadReport {
  const loadOf = (item: Field): [string, NodeLoad] => {
    const usage = item.get("usage").amounts();
    const [cpu, memory] = [CPU, MEMORY].map((resource) => usage.get(resource));
    const usageOf = (amount: number | undefined): Usage | undefined => (amount === undefined ? undefined : { amount });
    return [item.get("metadata").get("name").name(), { cpu: usageOf(cpu), memory: usageOf(memory) }];
  };
  const endMs = items.reduce((latest, item) => Math.max(latest, item.get("timestamp").timeMs() ?? 0), 0);
  return { endMs, nodes: new Map(items.map(loadOf)) };
}
