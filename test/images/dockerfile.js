// Follows a Dockerfile with no container engine. Each stage is an empty folder that gets only what the stage copies,
// and the programs on PATH stand in for its base image.
import { execFile } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, statSync } from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

const CONTEXT = fileURLToPath(new URL("../..", import.meta.url));
const IGNORED = readFileSync(`${CONTEXT}/.dockerignore`, "utf8").trim().split("\n");

/** Returns the last stage's entry point. `edit` may change each RUN command. */
export async function build(file, folder, edit = (command) => command) {
  const lines = readFileSync(path.join(CONTEXT, file), "utf8").replaceAll("\\\n", "").split("\n");
  const roots = new Map();
  let root, cwd, entryPoint;
  const resolve = (name) => path.join(path.isAbsolute(name) ? root : cwd, name);
  for (const line of lines.filter((text) => text && !text.startsWith("#"))) {
    const [instruction, ...words] = line.split(" ");
    if (instruction === "FROM") {
      root = cwd = path.join(folder, `stage-${roots.size}`);
      roots.set(words[2], root);
    } else if (instruction === "WORKDIR") cwd = resolve(words[0]);
    else if (instruction === "COPY") {
      const from = words[0].startsWith("--from=") ? roots.get(words.shift().slice("--from=".length)) : CONTEXT;
      const target = words.pop();
      for (const source of words) copy(path.join(from, source), resolve(target), target.endsWith("/"));
    } else if (instruction === "RUN") await run(edit(words.join(" ")), cwd);
    else if (instruction === "ENTRYPOINT")
      entryPoint = JSON.parse(words.join(" ")).map((word) => (path.isAbsolute(word) ? resolve(word) : word));
    else if (instruction !== "USER") throw new Error(`${file}: ${instruction} is not followed here`);
    mkdirSync(cwd, { recursive: true });
  }
  return entryPoint;
}

function copy(source, target, isFolder) {
  const to = isFolder && statSync(source).isFile() ? path.join(target, path.basename(source)) : target;
  const filter = (name) => !IGNORED.includes(path.relative(CONTEXT, name));
  cpSync(source, to, { recursive: true, verbatimSymlinks: true, filter });
}

function run(command, cwd) {
  // npm has put this project's own tools on PATH.
  const PATH = process.env.PATH.split(path.delimiter).filter((entry) => !entry.includes("node_modules/.bin"));
  const env = { ...process.env, PATH: PATH.join(path.delimiter) };
  return promisify(execFile)("sh", ["-c", command], { cwd, env });
}
