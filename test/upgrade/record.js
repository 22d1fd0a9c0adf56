// `node test/upgrade/record.js FOLDER > test/upgrade/a945281.json` records what the release that is built in that
// folder stores while its own service and operator place a gang, and what it reads from `configuration.yaml`.
import path from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { GATE, node, podGang, RACK, zoneReport } from "../support/objects.js";

const ofRelease = (file) => import(pathToFileURL(path.resolve(process.argv[2], file)));
const [{ Api }, { Network }, { Timeline }, { withConfiguration }] = await Promise.all(
  ["test/stress/api.js", "test/stress/processes.js", "test/stress/timeline.js", "dist/cli/configuration.js"].map(
    ofRelease,
  ),
);

const time = Object.assign(new Timeline(1), { isStormy: false });
const api = new Api(time);
const network = new Network(time, api);
const dump = () => ["Node", "NodeResourceTopology", "PodGang", "Pod", "ConfigMap"].flatMap(api.list);

// The two zones take these pods only in some orders, so some stay gated while no kubelet starts the others.
const labels = { "grove.io/podgang": "g" };
const roles = [3, 1].map((gpu) => ({ name: `of-${gpu}`, count: 2, wants: { gpu }, labels, ...GATE }));
api.create(node("n", { has: { gpu: 16 }, labels: { [RACK]: "a" } }));
api.create(zoneReport("n", [{ gpu: 4 }, { gpu: 4 }]));
for (const own of podGang("g", { required: RACK, roles }))
  api.create({ ...own, metadata: { ...own.metadata, namespace: "default" } });

let planned;
api.observe("ConfigMap", () => (planned ??= dump()));
network.startService();
network.startOperator(console.error);
await time.pass(5000);

const config = fileURLToPath(new URL("configuration.yaml", import.meta.url));
const configuration = { ...(await withConfiguration({ config })), config: undefined };
console.log(JSON.stringify({ planned, halfway: dump(), configuration }));
