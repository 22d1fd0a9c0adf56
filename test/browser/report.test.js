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
import { BLOCK, gang, pod, RACK, racks, range } from "../support/objects.js";
import { BIN } from "../support/service.js";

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
async function open(name, line, objects, viewport = { width: 1280, height: 720 }) {
  const file = path.join(folder, `${name}.html`);
  const options = {
    cwd: fileURLToPath(new URL("../..", import.meta.url)),
    input: JSON.stringify(objects ?? []),
    maxBuffer: 2 ** 28,
  };
  const { status, stderr } = spawnSync(process.execPath, [BIN, ...line.split(" "), "--report", file], options);
  assert.ok(status === 0 || status === 3, String(stderr));
  const [page, events] = [await browser.newPage({ viewport }), []];
  for (const event of ["request", "console", "pageerror", "dialog"]) page.on(event, () => events.push(event));
  await page.goto(pathToFileURL(file).href);
  if (process.env.SCREENSHOTS) await page.screenshot({ path: path.join(process.env.SCREENSHOTS, `${name}.png`) });
  assert.deepEqual(events, ["request"]);
  return page;
}

test("the map shows zones, stranded GPUs and reasons, and finds a gang", async () => {
  const page = await open("place", "place -f examples/gpu-cluster examples/tune.yaml", [], { width: 900, height: 380 });
  assert.equal(await page.locator(".node i").count(), 12);
  assert.match(await page.locator("aside").innerText(), /lab\/tune needs 6 pods in one example.com\/rack/);
  await page.getByRole("button", { name: "lab/train" }).click();
  assert.deepEqual(await page.locator(".node:not(.dim)").allInnerTexts(), ["gpu-b1", "gpu-b2", "gpu-b3"]);
  assert.ok((await page.locator('.node[title*="GPUs stranded"]').count()) > 0);
});

test("5,000 nodes are all drawn, and a gang is scrolled to", async () => {
  const gangs = range(120, (index) => gang(`g${index}`, 40 + 2 * index, { wants: worker, required: BLOCK }));
  const hogs = range(300, (index) => pod(`hog-${index}`, { wants: { ...worker, cpu: 56 } }));
  const page = await open("large", "place -f -", [idleCluster(5000), gangs, hogs].flat(2));
  assert.equal(await page.locator(".node").count(), 5000);
  await page.getByRole("button", { name: "default/g119 " }).click();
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
  assert.equal(await page.locator("img, body script:not(:last-child)").count(), 0);
  for (const selector of ["h3", ".node", "aside button", "aside p"])
    assert.ok((await page.locator(selector).first().textContent()).includes(name), selector);
});

test("a simulation has a curve for each strategy", async () => {
  const page = await open("simulate", "simulate -f examples/trace/nodes.csv examples/trace/pods.csv --seeds 20");
  assert.equal(await page.getByRole("img", { name: "GPUs allocated" }).locator("polyline").count(), 4);
  assert.match(await page.locator("table").first().innerText(), /least-fragmentation\s+\d\d\.\d\d/);
});
