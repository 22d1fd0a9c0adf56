// What the map and the cluster's metrics cost: node bench/map.js [NODES]. Chromium is CHROMIUM, or /usr/bin/chromium.
import { chromium } from "playwright-core";
import { gang, RACK, range, running } from "../test/support/objects.js";
import { eventually, startService } from "../test/support/service.js";
import { idleCluster, worker } from "./cluster.js";

const nodes = Number(process.argv[2] ?? 5000);
const cluster = idleCluster(nodes).flat();
const pods = cluster
  .filter(({ kind }) => kind === "Node")
  .flatMap(({ metadata }, index) =>
    range(2, (own) => running(`app-${index}-${own}`, metadata.name, 3, { namespace: `team-${(index >> 3) % 9}` })),
  );
const waiting = range(20, (index) => gang(`gang-${index}`, 8 + 2 * index, { wants: worker, required: RACK }));

async function time(name, task) {
  const startMs = performance.now();
  await task();
  console.log(`${name}: ${Math.round(performance.now() - startMs)} ms`);
}

const service = await startService("--no-cluster", "--map-listen", "0");
const executablePath = process.env.CHROMIUM ?? "/usr/bin/chromium";
const browser = await chromium.launch({ executablePath, args: ["--disable-background-networking"] });
try {
  await service.push([cluster, pods, waiting].flat(2));
  await time("First overview, with the replica's start", () =>
    eventually(async () => (await service.metric("topofit_gpus")) > 0 || Promise.reject(new Error("none")), 600_000),
  );
  await time("A scrape", () => service.metric("topofit_gpus"));
  let text;
  const url = `http://127.0.0.1:${service.log.find(({ mapPort }) => mapPort).mapPort}/`;
  await time("Drawing the map", async () => (text = await (await fetch(url)).text()));
  console.log(`The page: ${(text.length / 2 ** 20).toFixed(1)} MiB`);
  const page = await browser.newPage();
  const painted = () => page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))");
  await time("Loading it", () => page.setContent(text).then(painted));
  await time("A search", () => page.fill("#find", "team-3").then(painted));
  const { metrics } = await page
    .context()
    .newCDPSession(page)
    .then(async (session) => {
      await session.send("Performance.enable", { timeDomain: "threadTicks" });
      await page.fill("#find", "team-4").then(painted);
      return session.send("Performance.getMetrics");
    });
  console.log(
    `A second search, in CPU time: ${Math.round(1000 * metrics.find(({ name }) => name === "TaskDuration").value)} ms`,
  );
} finally {
  await Promise.all([browser.close(), service.stop()]);
}
