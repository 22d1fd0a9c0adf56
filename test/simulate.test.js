import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { describe, test } from "node:test";
import { readAlibabaList } from "../dist/formats/alibaba.js";
import { simulate } from "../dist/index.js";
import { gang, node, pod, quota, RACK, racks, range, zoneReport } from "./support/objects.js";
import { BIN } from "./support/service.js";

const run = (flags, objects) =>
  spawnSync(process.execPath, [BIN, "simulate", "-f", "-", "-o", "json", ...flags.split(" ")], {
    input: JSON.stringify(objects),
    encoding: "utf8",
  });
const replay = (objects, flags = "") =>
  JSON.parse(run(`--mode replay --strategy most-allocated${flags}`, objects).stdout).strategies[0];
const timed = (from, seconds, fields) => ({
  metadata: { creationTimestamp: new Date(1000 * from).toISOString() },
  annotations: { "topofit.io/duration": `${seconds}s` },
  ...fields,
});
const last = pod("last", timed(1000, 1, { wants: {} }));

test("a gang waits for departures, and the allocation is a mean over time", () => {
  const { allocatedPercent, sizes } = replay([
    racks({ x: { a: [1, 1] } }),
    pod("p", timed(0, 300)),
    gang("g", 2, timed(100, 100, { required: RACK })),
    last,
  ]);
  assert.equal(allocatedPercent, (300 + 2 * 100) / 20);
  assert.deepEqual(sizes[1], {
    pods: "2-7",
    arrived: 1,
    started: 1,
    meanWaitSeconds: 200,
    p95WaitSeconds: 200,
    domains: 1,
  });
});

test("zones fill and empty with their pods", () => {
  const zoned = [
    node("n", { has: { gpu: 6 } }),
    zoneReport(
      "n",
      range(2, () => ({ gpu: 3 })),
    ),
  ];
  const { sizes, strandedGpus } = replay([
    zoned,
    range(3, (index) => pod(`p${index}`, timed(0, 400, { wants: { gpu: 2 } }))),
    last,
  ]);
  assert.equal(sizes[0].meanWaitSeconds, 400 / 4);
  assert.ok(strandedGpus.zones > 0 && strandedGpus.cpu === 0);
});

test("quotas hold work back, and victims start again", () => {
  const work = [
    node("n", { has: { gpu: 2 } }),
    quota("default", { gpu: 1 }),
    pod("low", timed(0, 400)),
    pod("high", timed(100, 100, { priority: 1 })),
    last,
  ];
  const figures = ({ allocatedPercent, evictions, sizes }) => [allocatedPercent, evictions, sizes[0].p95WaitSeconds];
  assert.deepEqual(
    [figures(replay(work)), figures(replay(work, " --preempt"))],
    [
      [25, 0, 300],
      [30, 1, 0],
    ],
  );
});

test("moves start waiting work sooner, and moved work loses what it has not saved", () => {
  const nodes = [node("a", { has: { gpu: 2 } }), node("b", { has: { gpu: 2 } })];
  const small = [pod("p", timed(0, 7200)), pod("gone", timed(1, 99)), pod("q", timed(2, 7200))];
  const work = [nodes, small, pod("big", timed(1802, 100, { wants: { gpu: 2 } })), pod("end", timed(20_000, 1))];
  const figures = (flags) => {
    const { sizes, moves } = replay(work, flags);
    return [sizes[0].p95WaitSeconds, moves];
  };
  assert.deepEqual(figures(""), [5398, undefined]);
  assert.deepEqual(figures(" --move-after 0s"), [0, { plans: 1, movedPods: 1, lostGpuHours: 0.5 }]);
  assert.deepEqual(figures(" --move-after 0s --checkpoint 24m")[1].lostGpuHours, 0.1);
});

test("a fill-up resamples to the demand, and does not depend on the workers", () => {
  const objects = [range(10, (index) => node(`n${index}`, { has: { gpu: 3 } })), pod("p", { wants: { gpu: 2 } })];
  const [one, two] = [1, 2].map((workers) => run(`--seeds 2 --demand 200 --workers ${workers}`, objects).stdout);
  assert.equal(one, two);
  const [{ allocatedPercent, strandedGpus, sizes }] = JSON.parse(one).strategies;
  assert.deepEqual(
    [allocatedPercent, strandedGpus.tooFewGpus, sizes[0].arrived, sizes[0].started],
    [66.67, 10, 30, 10],
  );
});

const mistakes = [
  ["--strategies best", [], /strategy must be one of/],
  ["--seeds 1", [node("n"), pod("p")], /no node with nvidia.com\/gpu/],
  ["--seeds 1", [node("n", { has: { gpu: 1 } }), pod("p", { wants: {} })], /no pending pod asks for a GPU/],
  ["--mode replay", [node("n", { has: { gpu: 1 } }), pod("p")], /default\/p has no creation time/],
];
for (const [flags, objects, message] of mistakes) {
  test(`refused: ${message.source}`, () => {
    const { status, stderr } = run(flags, objects);
    assert.equal(status, 2);
    assert.match(stderr, message);
  });
}

const CLEAN = "name,cpu_milli,memory_mib,num_gpu,gpu_milli\na,4000,1024,1,460\n";
const read = (text, encoding) => readAlibabaList(Buffer.from(text, encoding));

test("CSV reads the same as spreadsheets save it", () => {
  assert.deepEqual(read(CLEAN)[0].metadata.annotations, { "gpu-fraction": "0.46" });
  const saved = [
    `\ufeffsep=;\r\n${CLEAN.replaceAll(",", ";").replaceAll("\n", "\r\n")};;;;\r\n`,
    `Pods,,,,\n\n${CLEAN.toUpperCase().replace("\nA", '\n"a"')}`,
    CLEAN.replace("4000", " 4000.0 "),
  ];
  for (const text of saved) assert.deepEqual(read(text), read(CLEAN));
  assert.deepEqual(read(`\ufeff${CLEAN.replaceAll(",", "\t")}`, "utf16le"), read(CLEAN));
  assert.throws(
    () => read(CLEAN.replace("4000", "4.000")),
    /line 2: cpu_milli: expected a whole number without separators/,
  );
});

describe("a list of jobs for each team", () => {
  /** On two nodes, red asks for four at once. Blue asks for one a second later, and much later for both. */
  const LISTS = {
    "red.csv": range(4, (index) => `r${index},0,${100 * (index + 1)},8`),
    "blue.csv": ["b0,1,100,8", "b1,1000,1,12"],
  };
  function folderOf(t, lists = LISTS) {
    const folder = mkdtempSync(path.join(tmpdir(), "topofit-"));
    t.after(() => rmSync(folder, { recursive: true }));
    for (const [name, rows] of Object.entries(lists))
      writeFileSync(path.join(folder, name), ["job_id,submission_time,duration,num_gpu", ...rows].join("\n"));
    return folder;
  }
  const resultOf = async (file, options) =>
    (await simulate({ paths: [file] }, { mode: "replay", strategy: "most-allocated", nodes: 2, ...options }))
      .strategies[0];

  test("gives waits and shares by team, and fair share shortens the wait of the one that uses less", async (t) => {
    const folder = folderOf(t);
    const [fair, plain] = [await resultOf(folder), await resultOf(folder, { queues: { fairShare: false } })];
    assert.deepEqual(
      fair.teams.map(({ team, started, meanGpus, sharePercent }) => [team, started, meanGpus, sharePercent]),
      [
        ["blue", 2, 0.8, 9.09],
        ["red", 4, 8, 90.91],
      ],
    );
    assert.ok(fair.teams[0].meanWaitSeconds < plain.teams[0].meanWaitSeconds);
    assert.equal(fair.sizes.find(({ pods }) => pods === "2-7").started, 1);
  });

  test("takes a team's limits from the settings, and may be an archive", async (t) => {
    const folder = folderOf(t);
    const archive = path.join(folder, "trace.tar.gz");
    spawnSync("tar", ["-czf", archive, "-C", folder, ...Object.keys(LISTS)]);
    const { teams } = await resultOf(archive, {
      queues: { teams: [{ name: "blue", ceiling: { "nvidia.com/gpu": 8 } }] },
    });
    assert.deepEqual(
      teams.map(({ started }) => started),
      [1, 4],
    );
  });

  test("names the line of a bad value", (t) =>
    assert.rejects(resultOf(folderOf(t, { "red.csv": ["r0,0,1,0"] })), /red.csv: line 2: num_gpu: expected from 1/));
});
