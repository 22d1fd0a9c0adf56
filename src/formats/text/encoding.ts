import { isAscii } from "node:buffer";
import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";
import { InputError } from "../../model/errors.js";
import { MAX_TEXT_BYTES } from "../limits.js";

const CHUNK_BYTES = 2 ** 24;

/** A file is UTF-8 unless its byte order mark says otherwise. It stays bytes, as a dump can outgrow a string. */
export function toUtf8(bytes: Buffer): Buffer {
  const encoding = getBOMEncoding(bytes);
  if (encoding === null) return bytes;
  const decoder = new TextDecoder(encoding);
  const parts: Buffer[] = [];
  for (let start = 0; start < bytes.length; start += CHUNK_BYTES) {
    const end = start + CHUNK_BYTES;
    parts.push(Buffer.from(decoder.decode(bytes.subarray(start, end), { stream: end < bytes.length })));
  }
  return Buffer.concat(parts);
}

export function textOf(bytes: Buffer, start: number, end: number, what: string): string {
  // Nearly every dump is ASCII, which can be copied without decoding.
  if (end - start <= MAX_TEXT_BYTES)
    return bytes.toString(isAscii(bytes.subarray(start, end)) ? "latin1" : "utf8", start, end);
  throw new InputError(
    `${what} is larger than the limit of ${MAX_TEXT_BYTES / 2 ** 20} MiB; use a JSON List, or several files`,
  );
}
