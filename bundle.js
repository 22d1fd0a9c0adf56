// Bundles the commands, since finding and parsing their modules is most of what a small run costs.
import { readFileSync } from "node:fs";
import { build } from "esbuild";

/** Every dry run loads these. The others stay packages, and are loaded only by the commands that need them. */
const BUNDLED = ["@exodus/bytes", "js-yaml", "tinyqueue"];

const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
await build({
  entryPoints: {
    topofit: "dist/cli/main.js",
    "kubectl-topofit": "dist/cli/kubectl-plugin.js",
    "kubectl_complete-topofit": "dist/cli/kubectl-completion.js",
  },
  outdir: "dist/bin",
  bundle: true,
  splitting: true,
  platform: "node",
  format: "esm",
  external: Object.keys(dependencies).filter((name) => !BUNDLED.includes(name)),
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  logLevel: "warning",
});
