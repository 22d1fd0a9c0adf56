// The reports in headless Chromium, from CHROMIUM or PATH. SCREENSHOTS names a folder to keep pictures in.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { after, test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import { idleCluster, worker } from "../../bench/cluster.js";
import { BLOCK, gang, node, pod, RACK, racks, range, running } from "../support/objects.js";
import { BIN, startService } from "../support/service.js";

const executablePath =
  process.env.CHROMIUM ??
  process.env.PATH.split(path.delimiter)
    .map((folder) => path.join(folder, "chromium"))
    .find(existsSync);
assert.ok(executablePath, "put chromium on PATH, or name it in CHROMIUM");
const browser = await chromium.launch({ executablePath, args: ["--disable-background-networking"] });
const folder = mkdtempSync(path.join(tmpdir(), "topofit-"));
after(() => browser.close().then(() => rmSync(folder, { recursive: true })));

/** The page may load nothing else, and must raise no error. */
async function visit(url, options) {
  const [page, events] = [await browser.newPage({ viewport: { width: 1280, height: 720 }, ...options }), []];
  for (const event of ["request", "console", "pageerror", "dialog"]) page.on(event, () => events.push(event));
  await page.goto(url);
  assert.deepEqual(events, ["request"]);
  visits.push(events);
  return page;
}
const visits = [];
after(() => assert.deepEqual(new Set(visits.map(String)), new Set(["request"])));

async function open(name, line, objects, options) {
  const file = path.join(folder, `${name}.html`);
  const { status, stderr } = spawnSync(process.execPath, [BIN, ...line.split(" "), "--report", file], {
    cwd: fileURLToPath(new URL("../..", import.meta.url)),
    input: JSON.stringify(objects ?? []),
    maxBuffer: 2 ** 28,
  });
  assert.ok(status === 0 || status === 3, String(stderr));
  const page = await visit(pathToFileURL(file).href, options);
  await keep(page, name);
  return page;
}

const keep = (page, name) =>
  process.env.SCREENSHOTS && page.screenshot({ path: path.join(process.env.SCREENSHOTS, `${name}.png`) });
const lit = (page) => page.locator(".node:not(.dim) span").allTextContents();
const click = (page, name) => page.getByRole("button", { name }).click();
const EXAMPLE = "-f examples/gpu-cluster examples/tune.yaml --config examples/teams.yaml";

test("the map shows teams, rack totals, and a refused gang's nearest racks and fixes", async () => {
  const page = await open("place", `place ${EXAMPLE}`, [], { viewport: { width: 830, height: 610 } });
  assert.equal(await page.locator(".node i").count(), 12);
  assert.match(
    await page.locator('[data-name="rack r1"] > header').innerText(),
    /15 of 24 GPUs free\s+[\d.]+ stranded/,
  );
  assert.match(await page.locator("aside").innerText(), /lab\/tune needs 6 pods[^]*Shrink it from 6 to 5 pods/);
  await click(page, "rack r1 short by 1");
  assert.deepEqual(await lit(page), ["gpu-a1", "gpu-a2", "gpu-a3"]);
  await click(page, "lab/train");
  assert.deepEqual(await lit(page), ["gpu-b1", "gpu-b2", "gpu-b3"]);
  await click(page, "Team research 20 GPUs, 16 guaranteed");
  assert.deepEqual(await lit(page), ["gpu-a3", "gpu-b1", "gpu-b2", "gpu-b3"]);
  await page.keyboard.press("Escape");
  await page.locator("h1").click();
  await page.getByRole("img", { name: "gpu-b2" }).hover();
  await keep(page, "readme");
  await page.getByRole("img", { name: "gpu-a1" }).hover();
  assert.match(
    await page.getByRole("tooltip").innerText(),
    /^gpu-a1\n6 of 8 GPUs free\n[^]*Team serving\nserving\/serve$/,
  );
});

const mixed = [
  ...racks({ x: { a: [8, 8, 8, 8], b: [8, 8, 8, 8] }, y: { c: [8, 8, 8, 8] } }),
  ...["vision", "speech", "search", "ads", "robots", "maps", "docs"].flatMap((namespace, index) => [
    running(`${namespace}-api`, `x-${index < 4 ? "a" : "b"}-${index % 4}`, 7 - index, { namespace }),
    running(`${namespace}-batch`, `y-c-${index % 4}`, 3, { namespace }),
  ]),
  node("cordoned", { has: { gpu: 8 }, labels: { [BLOCK]: "y", [RACK]: "d" }, spec: { unschedulable: true } }),
  node("down", {
    has: { gpu: 8 },
    labels: { [BLOCK]: "y", [RACK]: "d" },
    conditions: [{ type: "Ready", status: "False" }],
  }),
  ...gang("large", 2, { required: RACK, wants: { gpu: 8 } }),
];

test("the keyboard alone finds a workload, walks the nodes and reads them", async () => {
  const page = await open("mixed", "place -f -", mixed);
  const [press, tip] = [(key) => page.keyboard.press(key), () => page.getByRole("tooltip").innerText()];
  await press("/");
  await page.keyboard.type("Speech");
  assert.deepEqual(await lit(page), ["x-a-1", "y-c-1"]);
  assert.equal(await page.getByRole("status").innerText(), "2 of 14 nodes");
  await press("Enter");
  assert.match(await tip(), /^x-a-1\n[^]*speech\/speech-api/);
  await press("ArrowRight");
  assert.match(await tip(), /^y-c-1\n/);
  await press("Escape");
  await press("ArrowDown");
  assert.match(await tip(), /^cordoned\ncordoned\n/);
  await press("Shift+Tab");
  await press("Space");
  assert.deepEqual(await lit(page), ["down"]);
});

test("dark mode has its own colours, and states differ by more than colour", async () => {
  const page = await open("dark", "place -f -", mixed, { colorScheme: "dark" });
  const styleOf = (selector, name, part) =>
    page
      .locator(selector)
      .evaluate((element, [name, part]) => globalThis.getComputedStyle(element, part)[name], [name, part]);
  assert.equal(await styleOf("body", "backgroundColor"), "rgb(20, 24, 29)");
  assert.equal(await styleOf(".node.cordoned", "outlineStyle"), "dashed");
  assert.match(await styleOf(".node.unready", "backgroundImage", "::after"), /gradient/);
  await (
    await page.context().newCDPSession(page)
  ).send("Emulation.setEmulatedVisionDeficiency", { type: "deuteranopia" });
  await keep(page, "deuteranopia");
});

test("a plan of moves is drawn before and after, and a drain names what has no place", async () => {
  const page = await open("defrag", `defrag ${EXAMPLE}`);
  assert.deepEqual(await page.locator("#map h2").allInnerTexts(), ["Before", "After"]);
  await click(page, "moved");
  assert.deepEqual(await lit(page), ["gpu-a1", "gpu-a1"]);
  const drain = await open("drain", "drain n -f -", [node("n", { has: { gpu: 1 } }), running("app", "n", 1)]);
  assert.match(await drain.locator("aside").innerText(), /^Without a place\ndefault\/app/);
});

test("the service draws the same page, of its cluster as it is", async (t) => {
  const service = await startService("--no-cluster", "--map-listen", "0");
  t.after(() => service.stop());
  await service.push(mixed);
  const page = await visit(`http://127.0.0.1:${service.log.find(({ mapPort }) => mapPort).mapPort}/`);
  assert.match(await page.locator("h1").innerText(), /^2 pods waiting and 0 about to start, at .* UTC$/);
  assert.match(await page.locator("aside").innerText(), /Shrink it from 2 to 1 pod/);
  await click(page, "vision 10 GPUs");
  assert.deepEqual(await lit(page), ["x-a-0", "y-c-0"]);
});

test("5,000 nodes are all drawn, and a gang is scrolled to", async () => {
  const gangs = range(120, (index) => gang(`g${index}`, 40 + 2 * index, { wants: worker, required: BLOCK }));
  const hogs = range(300, (index) =>
    pod(`hog-${index}`, { namespace: `team-${index % 3}`, wants: { ...worker, cpu: 56 } }),
  );
  const refused = gang("refused", 200, { wants: worker, required: RACK });
  const page = await open("large", "place -f -", [idleCluster(5000), gangs, hogs, refused].flat(2));
  assert.equal(await page.locator(".node").count(), 5000);
  assert.match(
    await page.locator("article").innerText(),
    /Shrink it from 200 to 128[^]*topofit explain default\/refused/,
  );
  await page.locator("aside button", { hasText: "default/g119 " }).click();
  const { y } = await page.locator(".node:not(.dim)").first().boundingBox();
  assert.ok(y >= 0 && y < 720);
});

test("names from the input stay text", async () => {
  const name = `"><img src=x onerror=alert(1)><script>alert(1)</script>`;
  const objects = [
    racks({ [name]: { [name]: [2] } }),
    gang(name, 2, { required: RACK }),
    gang(`${name}2`, 2, { required: name }),
  ];
  const page = await open("names", "place -f -", objects.flat());
  await page.locator(".node").hover();
  assert.equal(await page.locator("img, body script:not(:last-child)").count(), 0);
  for (const selector of ["h3", ".node", "aside button", "aside p", "#tip"])
    assert.ok((await page.locator(selector).first().textContent()).includes(name), selector);
});

test("a simulation has a curve for each strategy", async () => {
  const page = await open("simulate", "simulate -f examples/trace/nodes.csv examples/trace/pods.csv --seeds 20");
  assert.equal(await page.getByRole("img", { name: "GPUs allocated" }).locator("polyline").count(), 4);
  assert.match(await page.locator("table").first().innerText(), /least-fragmentation\s+\d\d\.\d\d/);
});
