// The installed chart's dashboard and alerts, on a real Prometheus that scrapes what the ServiceMonitor selects.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { GPU, job, object, podGang, RACK, racks } from "../support/objects.js";
import { eventually } from "../support/service.js";
import { ChartRig } from "./chart-rig.js";
import { freePorts, program } from "./control-plane.js";
import { NAMESPACE } from "./release.js";

const [monitor, rule] = ["ServiceMonitor", "PrometheusRule"].map((kind) =>
  object("monitoring.coreos.com/v1", kind, "topofit-monitoring", { namespace: NAMESPACE }),
);
const [mapPort, port] = await freePorts(2);
const queues = { teams: [{ name: "lab", namespaces: ["default"], guarantee: { [GPU]: 4 } }] };
const rig = new ChartRig({
  values: {
    monitoring: { serviceMonitor: true, alerts: true, dashboard: true, labels: { release: "prometheus" } },
    service: { mapPort, config: { queues } },
  },
  async prepare(plane) {
    for (const example of [podGang("any", { roles: [] })[0], monitor, rule]) await plane.define(example);
  },
});
const { plane, release } = rig;

/** Does what the Prometheus Operator would: a job for each selected Service, at its pods' port. */
async function startPrometheus() {
  const { metadata, spec } = await release.get(monitor);
  assert.equal(metadata.labels.release, "prometheus");
  const isSelected = ({ metadata: { labels = {} } }) =>
    Object.entries(spec.selector.matchLabels).every(([key, value]) => labels[key] === value) &&
    spec.selector.matchExpressions.every(({ key, values }) => values.includes(labels[key]));
  const services = (await plane.list(object("v1", "Service", "any", { namespace: NAMESPACE }))).filter(isSelected);
  const jobs = services.map(async ({ metadata, spec: { selector, ports } }) => {
    const { template } = (
      await release.get(release.named("apps/v1", "Deployment", selector["app.kubernetes.io/component"]))
    ).spec;
    assert.deepEqual(template.metadata.labels, selector);
    const { targetPort } = ports.find(({ name }) => name === spec.endpoints[0].port);
    const { containerPort } = template.spec.containers[0].ports.find(({ name }) => name === targetPort);
    const static_configs = [{ targets: [`127.0.0.1:${containerPort}`], labels: { namespace: NAMESPACE } }];
    return { job_name: metadata.name, static_configs };
  });
  const config = {
    global: { scrape_interval: "1s", evaluation_interval: "1s" },
    rule_files: ["rules.json"],
    scrape_configs: await Promise.all(jobs),
  };
  writeFileSync(plane.file("rules.json"), JSON.stringify((await release.get(rule)).spec));
  writeFileSync(plane.file("prometheus.json"), JSON.stringify(config));
  plane.spawn("prometheus", program("prometheus"), [
    `--config.file=${plane.file("prometheus.json")}`,
    `--storage.tsdb.path=${plane.file("series")}`,
    `--web.listen-address=127.0.0.1:${port}`,
  ]);
}

async function ask(path) {
  const { status, data, error } = await (await fetch(`http://127.0.0.1:${port}/api/v1/${path}`)).json();
  assert.equal(status, "success", error);
  return data;
}
const valuesOf = async (query) =>
  (await ask(`query?${new URLSearchParams({ query })}`)).result.map(({ value }) => Number(value[1]));
const shows = (query, ...values) =>
  eventually(async () => assert.deepEqual(await valuesOf(query), values, query), 60_000);
const runs = (name, count) =>
  rig.eventually(async () => {
    const own = (await rig.pods()).filter(({ metadata }) => metadata.name.startsWith(name));
    assert.equal(own.filter(({ status }) => status.phase === "Running").length, count);
  }, 60_000);

test("every panel has data after a run in which work starts, waits and is preempted", async (t) => {
  await startPrometheus();
  t.after(() => plane.kill("prometheus"));
  await shows("sum(topofit_leader)", 2);
  const urgent = object("scheduling.k8s.io/v1", "PriorityClass", "urgent", { value: 1000 });
  await rig.create(racks({ x: { a: [2, 2], b: [1] } }), urgent, job("batch", 2, { required: RACK, wants: { gpu: 2 } }));
  await runs("batch", 2);
  await shows(`topofit_queue_used{queue="Team lab",resource="${GPU}"}`, 4);
  await rig.create(job("urgent", 2, { required: RACK, wants: { gpu: 2 }, priorityClassName: "urgent" }));
  await runs("urgent", 2);
  await shows('topofit_waiting_pods{reason="cannot-fit"}', 2);
  await shows("topofit_evicted_pods_total", 2);
  await shows('topofit_gpus{state="stranded"}', 1);

  const { data } = await release.get(release.named("v1", "ConfigMap", "dashboard"));
  const { panels, templating } = JSON.parse(data["topofit.json"]);
  const variables = { namespace: NAMESPACE, level: RACK, __rate_interval: "5m" };
  const filled = (query) => query.replace(/\$(\w+)/g, (_, name) => variables[name]);
  for (const { name, query } of templating.list.filter(({ type }) => type === "query")) {
    const [, series, label] = /^label_values\((.*), (\w+)\)$/.exec(filled(query));
    const offered = await ask(`label/${label}/values?${new URLSearchParams({ "match[]": series })}`);
    assert.ok(offered.includes(variables[name]), query);
  }
  for (const { expr } of panels.flatMap(({ targets }) => targets))
    await eventually(async () => assert.ok((await valuesOf(filled(expr))).some(Number.isFinite), expr));

  // An alert on a name that does not exist would be silent for ever.
  const rules = (await ask("rules")).groups.flatMap((group) => group.rules);
  const names = await ask("label/__name__/values");
  for (const { name, query, health, state } of rules) {
    assert.deepEqual([name, health, state], [name, "ok", "inactive"]);
    for (const [metric] of query.matchAll(/topofit_\w+/g)) assert.ok(names.includes(metric), metric);
  }
  assert.match(await (await fetch(`http://127.0.0.1:${mapPort}/`)).text(), /default\/batch needs 2 pods in one/);
  assert.match(release.logOf("service"), /"decision":"eviction".*"for":"default\/urgent"/);
});
