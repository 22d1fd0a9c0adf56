// Installs the package the two ways that users do, outside the checkout. It needs the npm registry.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";

const checkout = fileURLToPath(new URL("../..", import.meta.url));
const EXAMPLE = "node_modules/topofit/examples/gpu-cluster";
const LIBRARY = `import { place } from "topofit"; console.log((await place({ paths: ["${EXAMPLE}"] })).gangs[0].gang);`;

const sources = {
  "a packed tarball": (run) =>
    `./${JSON.parse(run("npm", "pack", "--json", "--foreground-scripts=false", checkout))[0].filename}`,
  "a git URL": () => `git+${pathToFileURL(checkout)}`,
};
for (const [name, source] of Object.entries(sources)) {
  test(`installed from ${name}, the command and the library work`, (t) => {
    const cwd = mkdtempSync(path.join(tmpdir(), "topofit-"));
    t.after(() => rmSync(cwd, { recursive: true }));
    const run = (command, ...args) => execFileSync(command, args, { cwd, encoding: "utf8" });
    writeFileSync(path.join(cwd, "package.json"), "{}");
    run("npm", "install", source(run));
    assert.match(run("node_modules/.bin/topofit", "explain", "lab/train", "-f", EXAMPLE), /^lab\/train is placed/);
    assert.match(run("node_modules/.bin/kubectl-topofit", "--help"), /^Usage: kubectl topofit/);
    assert.match(run("node_modules/.bin/kubectl_complete-topofit", "pl"), /^place\t/);
    assert.equal(run(process.execPath, "--input-type=module", "-e", LIBRARY), "lab/train\n");
  });
}
