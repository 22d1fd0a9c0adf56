// The chart's alerts, as Helm renders them, under promtool.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { after, test } from "node:test";
import { loadAll } from "js-yaml";
import { program } from "./control-plane.js";
import { CHART } from "./release.js";

const folder = mkdtempSync(path.join(tmpdir(), "topofit-"));
after(() => rmSync(folder, { recursive: true }));

function render(values) {
  const args = ["template", "topofit", CHART, "-n", "ns", "--kube-version", "1.34", "--set", values];
  const options = { env: { HOME: folder }, encoding: "utf8", stdio: "pipe" };
  return loadAll(execFileSync(program("helm"), args, options)).filter(Boolean);
}
const ON = "monitoring.serviceMonitor=true,monitoring.alerts=true,monitoring.runbookUrl=https://example.com/a";
const specOf = (values) => render(values).find(({ kind }) => kind === "PrometheusRule").spec;
const spec = specOf(ON);
const rules = spec.groups.flatMap((group) => group.rules);

/** A series of two hours. `value` is constant, or a start and a step for each minute, as in `0+1`. */
const of = (job) => (name, value, labels) => ({
  series: `topofit_${name}{${[`namespace="ns",job="topofit-${job}-metrics"`, labels].filter(Boolean)}}`,
  values: `${String(value).includes("+") ? value : `${value}+0`}x120`,
});
const [service, operator] = [of("service"), of("operator")];
const TEAM = 'queue="Team a"';
const GPUS = `${TEAM},resource="nvidia.com/gpu"`;

/** Busy, with some work waiting and a few failures, but healthy. */
const healthy = [
  service("leader", 1, 'pod="a"'),
  service("leader", 0, 'pod="b"'),
  service("synced", 1),
  operator("leader", 1),
  operator("synced", 1),
  operator("operator_connected", 1),
  service("call_duration_seconds_count", "0+100", 'code="OK"'),
  service("call_duration_seconds_count", "0+1", 'code="INTERNAL"'),
  service("kubelet_refusals_total", 7),
  service("nodes_with_unlisted_devices", 0),
  service("waiting_gangs", 1, `${TEAM},reason="cannot-fit"`),
  service("longest_wait_seconds", "0+60", `${TEAM},reason="cannot-fit"`),
  service("longest_wait_seconds", 2, `${TEAM},reason="starts"`),
  service("queue_used", 8, GPUS),
  service("queue_guarantee", 8, GPUS),
  service("queue_used", 1, `${TEAM},resource="cpu"`),
  service("queue_guarantee", 64, `${TEAM},resource="cpu"`),
  service("gpus", 100, 'state="total"'),
  service("gpus", 10, 'state="stranded"'),
  service("overview_age_seconds", 30),
];
const troubles = {
  TopofitNoLeader: service("leader", 0, 'pod="a"'),
  TopofitOperatorDown: operator("operator_connected", 0),
  TopofitOutOfSync: operator("synced", 0),
  TopofitCallsFailing: service("call_duration_seconds_count", "0+10", 'code="INTERNAL"'),
  TopofitKubeletRefusals: service("kubelet_refusals_total", "0+1"),
  TopofitUnlistedDevices: service("nodes_with_unlisted_devices", 1),
  TopofitWorkNotStarting: service("longest_wait_seconds", "0+60", `${TEAM},reason="starts"`),
  TopofitQueueBelowGuarantee: service("queue_used", 4, GPUS),
  TopofitGpusStranded: service("gpus", 30, 'state="stranded"'),
  TopofitMetricsStale: service("overview_age_seconds", "0+60"),
};

test("each trouble fires its own alert and no other, and a healthy cluster fires none", () => {
  assert.deepEqual(Object.keys(troubles).sort(), rules.map(({ alert }) => alert).sort());
  const firing = (...names) => [
    {
      expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
      eval_time: "90m",
      exp_samples: names.map((name) => ({ labels: `{alertname="${name}"}`, value: 1 })),
    },
  ];
  const tests = [
    { input_series: healthy, promql_expr_test: firing() },
    ...Object.entries(troubles).map(([name, trouble]) => ({
      input_series: healthy.map((one) => (one.series === trouble.series ? trouble : one)),
      promql_expr_test: firing(name),
    })),
  ].map((one) => ({ interval: "1m", ...one }));
  writeFileSync(path.join(folder, "rules.json"), JSON.stringify(spec));
  writeFileSync(path.join(folder, "tests.json"), JSON.stringify({ rule_files: ["rules.json"], tests }));
  for (const line of ["check rules rules.json", "test rules tests.json"]) {
    const { error, status, stdout, stderr } = spawnSync("promtool", line.split(" "), { cwd: folder });
    assert.ok(!error, "put promtool on PATH; Debian's package prometheus has it");
    assert.equal(status, 0, `${stdout}${stderr}`);
  }
});

test("each alert links to its own section of the runbook", () => {
  const runbook = readFileSync(new URL("../../docs/alerts.md", import.meta.url), "utf8");
  for (const { alert, annotations } of rules) {
    assert.equal(annotations.runbook_url, `https://example.com/a#${alert.toLowerCase()}`);
    assert.match(runbook, new RegExp(`^## ${alert}$`, "m"));
  }
});

test("monitoring is off by default, and a component that is off has no alert", () => {
  assert.doesNotMatch(JSON.stringify(render("logLevel=info")), /monitoring|-metrics|dashboard|map-listen/);
  assert.doesNotMatch(JSON.stringify(specOf(`${ON},operator.enabled=false`)), /TopofitOperatorDown/);
  assert.throws(() => render("monitoring.alerts=true"), /needs monitoring.serviceMonitor/);
});
