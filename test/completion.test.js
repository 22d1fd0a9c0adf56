import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { after, test } from "node:test";
import { BIN } from "./support/service.js";

const folder = mkdtempSync(path.join(tmpdir(), "topofit-"));
after(() => rmSync(folder, { recursive: true }));
symlinkSync(BIN, path.join(folder, "topofit"));
const contexts = ["prod", "arn:aws:eks:lab"].map((name) => ({ name, context: { cluster: "c" } }));
writeFileSync(path.join(folder, "config"), JSON.stringify({ contexts }));
const PATH = [folder, path.dirname(process.execPath), process.env.PATH].join(path.delimiter);
const options = { encoding: "utf8", env: { PATH, KUBECONFIG: path.join(folder, "config") } };

const FILES = ":0";
const NO_FILES = ":4";
const completions = [
  ["pl", ["place", NO_FILES]],
  ["await", [NO_FILES]],
  ["place --li", ["--live", NO_FILES]],
  ["place -o ", ["table", "json", "yaml", NO_FILES]],
  ["place --output=j", ["--output=json", NO_FILES]],
  ["place --context ", ["prod", "arn:aws:eks:lab", NO_FILES]],
  ["place --kubeconfig=absent --context ", [NO_FILES]],
  ["place --kubeconfig ", [FILES]],
  ["place -f a.yaml ", [FILES]],
  ["place --workers ", [NO_FILES]],
  ["completion z", ["zsh", NO_FILES]],
];
for (const [line, want] of completions) {
  test(`kubectl completes \`${line}\` with ${want}`, () => {
    const plugin = path.join(path.dirname(BIN), "kubectl_complete-topofit.js");
    const answer = execFileSync(process.execPath, [plugin, ...line.split(" ")], options);
    assert.deepEqual(answer.match(/^[^\t\n]+/gm), want);
  });
}

// Bash replaces only what follows the last = or : of a word.
const inBash = [
  ["topofit ex", "ex", "explain"],
  ["topofit place --output=y", "y", "yaml"],
  ["topofit place --context arn:aws:e", "e", "eks:lab"],
];
for (const [line, word, want] of inBash) {
  test(`bash completes \`${line}\` with ${want}`, () => {
    const script = `eval "$(topofit completion bash)"; COMP_LINE=$1 COMP_POINT=\${#1}; _topofit topofit "$2"; echo "\${COMPREPLY[@]}"`;
    assert.equal(execFileSync("bash", ["--norc", "-c", script, "bash", line, word], options), `${want}\n`);
  });
}
