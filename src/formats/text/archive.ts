// The files in a .tar.gz, which is how traces are published.
import { gunzipSync } from "node:zlib";
import { InputError } from "../../model/errors.js";
import { MAX_FILE_BYTES } from "../limits.js";

const BLOCK = 512;

export function filesInArchive(packed: Buffer): { name: string; bytes: Buffer }[] {
  let tar: Buffer;
  try {
    tar = gunzipSync(packed, { maxOutputLength: MAX_FILE_BYTES });
  } catch (error) {
    throw new InputError(`it cannot be unpacked: ${error instanceof Error ? error.message : ""}`);
  }
  const files = [];
  for (let offset = 0; offset + BLOCK <= tar.length && tar[offset] !== 0;) {
    const field = (start: number, length: number): string =>
      tar.toString("utf8", offset + start, offset + start + length).split("\0")[0] ?? "";
    const [size, start] = [parseInt(field(124, 12), 8), offset + BLOCK];
    if (!(size >= 0 && start + size <= tar.length)) throw new InputError("it is not a tar archive, or is cut short");
    if (["", "0"].includes(field(156, 1)))
      files.push({ name: field(0, 100), bytes: tar.subarray(start, start + size) });
    offset = start + Math.ceil(size / BLOCK) * BLOCK;
  }
  return files;
}
