import { isAscii } from "node:buffer";
import { InputError } from "../../model/errors.js";
import { MAX_TEXT_BYTES } from "../limits.js";

const CHUNK_BYTES = 2 ** 24;

/** The text as UTF-8 without a byte order mark. UTF-16, which PowerShell writes, is known by its mark or its zeros. */
export function toUtf8(bytes: Buffer): Buffer {
  const [first, second, third, fourth] = bytes;
  if (first === 0x1f && second === 0x8b)
    throw new InputError("it is compressed with gzip; pipe it through `gunzip` first");
  if (first === 0xef && second === 0xbb && third === 0xbf) return bytes.subarray(3);
  if ((third === 0 && fourth === 0) || (first === 0 && second === 0)) {
    throw new InputError("it is binary or UTF-32; save it as UTF-8 or UTF-16");
  }
  if ((first === 0xff && second === 0xfe) || second === 0) return transcode(bytes, "utf-16le");
  if ((first === 0xfe && second === 0xff) || first === 0) return transcode(bytes, "utf-16be");
  return bytes;
}

function transcode(bytes: Buffer, encoding: string): Buffer {
  if (bytes.length % 2 !== 0) throw new InputError("it is UTF-16, but ends in the middle of a character");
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
