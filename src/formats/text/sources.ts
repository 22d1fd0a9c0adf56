import { open, readdir, realpath, stat } from "node:fs/promises";
import path from "node:path";
import { compareText } from "../../model/collections.js";
import { InputError } from "../../model/errors.js";
import { MAX_FILE_BYTES } from "../limits.js";

export interface Source {
  readonly name: string;
  /** Nobody named it, so it may well not be a manifest. */
  readonly foundInFolder: boolean;
  read(): Promise<Buffer>;
}

const MANIFEST = /\.(ya?ml|json|jsonl|ndjson)$/i;
const READ_BYTES = 2 ** 30;
const CAUSES: Record<string, string> = {
  ENOENT: "no such file or folder",
  ENOTDIR: "no such file or folder",
  EACCES: "permission denied",
};

/** A path is a file, a folder, which is read with its subfolders in order of name, or `-` for standard input. */
export async function sourcesAt(target: string, { withCsv = false } = {}): Promise<Source[]> {
  if (target === "-") return [{ name: "standard input", foundInFolder: false, read: () => drain(process.stdin) }];
  return describing(target, async () => {
    if (!(await stat(target)).isDirectory()) return [fileSource(target, false)];
    const files = await filesIn(
      target,
      (name) => MANIFEST.test(name) || (withCsv && /\.(csv|tar\.gz|tgz)$/i.test(name)),
      new Set(),
    );
    if (files.length === 0)
      throw new InputError(`${target}: the folder has no ${withCsv ? ".csv, " : ""}.yaml, .yml or .json file`);
    return files.map((file) => fileSource(file, true));
  });
}

async function filesIn(folder: string, isWanted: (name: string) => boolean, visited: Set<string>): Promise<string[]> {
  const real = await realpath(folder);
  if (visited.has(real)) return [];
  visited.add(real);
  const files: string[] = [];
  for (const name of (await readdir(folder)).sort(compareText)) {
    if (name.startsWith(".")) continue;
    const entry = path.join(folder, name);
    const isFolder = await stat(entry).then(
      (found) => found.isDirectory(),
      () => false,
    );
    if (isFolder) files.push(...(await filesIn(entry, isWanted, visited)));
    else if (isWanted(name)) files.push(entry);
  }
  return files;
}

function fileSource(name: string, foundInFolder: boolean): Source {
  return { name, foundInFolder, read: () => describing(undefined, () => readFile(name)) };
}

/** `fs.readFile` stops at 2 GiB, and a pipe has no size. */
async function readFile(name: string): Promise<Buffer> {
  const file = await open(name);
  try {
    const found = await file.stat();
    if (!found.isFile()) return await drain(file.createReadStream({ autoClose: false }));
    checkSize(found.size);
    const bytes = Buffer.allocUnsafe(found.size);
    for (let done = 0; done < bytes.length;) {
      const { bytesRead } = await file.read(bytes, done, Math.min(READ_BYTES, bytes.length - done));
      if (bytesRead === 0) return bytes.subarray(0, done);
      done += bytesRead;
    }
    return bytes;
  } finally {
    await file.close();
  }
}

async function drain(stream: AsyncIterable<Buffer>): Promise<Buffer> {
  const parts: Buffer[] = [];
  let size = 0;
  for await (const part of stream) {
    checkSize((size += part.length));
    parts.push(part);
  }
  return Buffer.concat(parts);
}

function checkSize(bytes: number): void {
  if (bytes > MAX_FILE_BYTES) throw new InputError(`it is larger than the limit of ${MAX_FILE_BYTES / 2 ** 20} MiB`);
}

async function describing<T>(name: string | undefined, read: () => Promise<T>): Promise<T> {
  try {
    return await read();
  } catch (error) {
    if (!(error instanceof Error && "syscall" in error && "code" in error)) throw error;
    const cause = CAUSES[String(error.code)] ?? error.message;
    throw new InputError(name === undefined ? cause : `${name}: ${cause}`);
  }
}
