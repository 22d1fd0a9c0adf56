import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

const ENGINE = ["model", "formats", "kernel", "state", "scheduler", "queries"];
const CONTROLLERS = ["model", "formats", "generated", "kube", "process", "wire", "controller"];

/** The folders of `src` that each may import. */
const LAYERS = {
  model: [],
  formats: ["model"],
  kernel: ["model"],
  state: ["model", "formats", "kernel"],
  scheduler: ["model", "formats", "kernel", "state"],
  queries: ENGINE,
  report: ENGINE,
  kube: ["model", "formats"],
  wire: ["model", "formats", "generated", "queries"],
  process: ["model", "kube", "wire"],
  controller: ["model", "formats", "kube"],
  server: [...ENGINE, "report", "generated", "kube", "process", "wire"],
  workloads: CONTROLLERS,
  operator: [...CONTROLLERS, "workloads"],
};
const FOLDERS = [...Object.keys(LAYERS), "generated", "cli"];
const TAPE = { regex: "/kernel/(tape|codes)\\.js$", message: "Only src/kernel knows the tape; ask through a Session." };

const layerRules = Object.entries({ ...LAYERS, cli: FOLDERS }).map(([folder, allowed]) => {
  const others = FOLDERS.filter((other) => other !== folder && !allowed.includes(other));
  const layering = { regex: `^(\\.\\./)+(${others.join("|")})/`, message: `src/${folder} may not import that folder.` };
  return {
    files: [`src/${folder}/**/*.ts`],
    rules: { "no-restricted-imports": ["error", { patterns: [TAPE, layering] }] },
  };
});

export default defineConfig(
  { ignores: ["dist", "src/generated"] },
  js.configs.recommended,
  {
    files: ["**/*.js"],
    languageOptions: { globals: globals.node },
    rules: { "no-unused-vars": ["error", { varsIgnorePattern: "^_", argsIgnorePattern: "^_" }] },
  },
  {
    files: ["src/**/*.ts"],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      "@typescript-eslint/no-unused-vars": ["error", { ignoreRestSiblings: true, argsIgnorePattern: "^_" }],
      // The kernel's answers are plain numbers that stand for enum members.
      "@typescript-eslint/no-unsafe-enum-comparison": "off",
    },
  },
  layerRules,
  {
    files: ["assembly/**/*.ts"],
    extends: [typescript.configs.recommended],
    rules: {
      // AssemblyScript has real 64-bit literals, and no closures to capture `this` in.
      "no-loss-of-precision": "off",
      "@typescript-eslint/no-this-alias": "off",
    },
  },
);
