// `defrag` and `explain` for a gang of one rack, against `place` on the same file: `npm run bench:moves`.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gang, RACK, range, running } from "../test/support/objects.js";
import { idleCluster, NODES_PER_RACK } from "./cluster.js";

const ROUNDS = Number(process.env.ROUNDS ?? 5);
const folder = mkdtempSync(join(tmpdir(), "topofit-moves-"));

/** Eight pods on every node, of which five to seven have a GPU. The gang needs every GPU of one rack. */
function fragmented(nodes, hasReports) {
  const cluster = idleCluster(nodes);
  const hosts = cluster.filter(({ kind }) => kind === "Node").map(({ metadata }) => metadata);
  const gpusOn = new Map(hosts.map(({ name }, index) => [name, 5 + (((index * 2654435761) >>> 8) % 3)]));
  const residents = hosts.flatMap(({ name }) =>
    range(8, (index) =>
      running(`${name}-${index}`, name, 0, { wants: index < gpusOn.get(name) ? { gpu: 1 } : { cpu: "500m" } }),
    ),
  );
  for (const { metadata, zones = [] } of cluster) {
    const left = [0, 8 - gpusOn.get(metadata.name)];
    zones.forEach(({ resources }, zone) => (resources.find(({ name }) => name.endsWith("gpu")).available = left[zone]));
  }
  const work = gang("train", 2 * NODES_PER_RACK, { wants: { gpu: 4 }, required: RACK });
  return [...cluster.filter(({ zones }) => hasReports || !zones), ...residents, ...work];
}

function run(file, ...words) {
  const start = performance.now();
  const { stdout } = spawnSync(process.execPath, ["dist/bin/topofit.js", ...words, "-f", file, "-o", "json"], {
    maxBuffer: 2 ** 28,
  });
  return { ms: performance.now() - start, result: JSON.parse(stdout) };
}

const rows = [];
for (const hasReports of [false, true]) {
  for (const nodes of [500, 5000]) {
    const file = join(folder, "cluster.json");
    writeFileSync(file, JSON.stringify({ kind: "List", items: fragmented(nodes, hasReports) }));
    const rounds = range(ROUNDS, () => [run(file, "place"), run(file, "defrag"), run(file, "explain", "train")]);
    const [place, defrag, explain] = range(
      3,
      (index) => rounds.map((round) => round[index]).sort((a, b) => a.ms - b.ms)[ROUNDS >> 1],
    );
    assert.deepEqual([place.result.placements, defrag.result.unplaced], [[], []]);
    rows.push({
      nodes,
      zones: hasReports,
      moves: defrag.result.moves.length,
      bound: defrag.result.plans[0].lowerBound,
      fixes: explain.result.fixes.map(({ kind }) => kind).join(),
      "place ms": Math.round(place.ms),
      "defrag / place": (defrag.ms / place.ms).toFixed(2),
      "explain / place": (explain.ms / place.ms).toFixed(2),
    });
  }
}
rmSync(folder, { recursive: true });
console.table(rows);
