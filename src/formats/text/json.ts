// Reads JSON values one after another, and a List's items a batch at a time. A dump of a large cluster is longer than
// the longest string, and objects that are dropped while young cost the garbage collector next to nothing.
import { createRequire } from "node:module";
import type * as Jsonc from "jsonc-parser";
import { InputError } from "../../model/errors.js";
import { MAX_NESTING } from "../limits.js";
import type { Document } from "./document.js";
import { textOf } from "./encoding.js";

/** Small enough for V8 to make its text among the young objects. */
const BATCH_BYTES = 2 ** 15;
const [QUOTE, BACKSLASH, COMMA, NEWLINE, SPACE] = [0x22, 0x5c, 0x2c, 0x0a, 0x20];
const [OPEN_LIST, CLOSE_LIST, OPEN_MAPPING, CLOSE_MAPPING] = [0x5b, 0x5d, 0x7b, 0x7d];
const ITEMS_KEY = /"items"\s*:\s*$/;
const DOCUMENT_MARKER = Buffer.from("---");
const BYTE_ORDER_MARK = Buffer.from("\ufeff");

/** The text may still be YAML in flow style. */
export class JsonSyntaxError extends InputError {}

export function looksLikeJson(bytes: Buffer): boolean {
  const first = bytes[skipBlanks(bytes, 0)];
  return first === OPEN_MAPPING || first === OPEN_LIST;
}

/** Returns where the JSON ends: at the end of the bytes, or at a `---` that YAML follows. */
export function* readJson(bytes: Buffer): Generator<Document, number> {
  for (let start = skipBlanks(bytes, 0); start < bytes.length;) {
    if (isAt(bytes, start, DOCUMENT_MARKER)) {
      if (!looksLikeJson(bytes.subarray(start + DOCUMENT_MARKER.length))) return start;
      start = skipBlanks(bytes, start + DOCUMENT_MARKER.length);
    }
    const { end, cuts } = outline(bytes, start);
    const [open, close] = [cuts[0], cuts.at(-1)];
    if (open === undefined || close === undefined) {
      yield { value: parse(bytes, start, end, "", "") };
    } else {
      const [head, tail] = [textOf(bytes, start, open + 1, "an object"), textOf(bytes, close, end, "an object")];
      const value = attempt(head + tail, bytes, (at) => (at < head.length ? [start, at] : [close, at - head.length]));
      yield { value, items: batches(bytes, cuts) };
    }
    start = skipBlanks(bytes, end);
  }
  return bytes.length;
}

function* batches(bytes: Buffer, cuts: readonly number[]): Generator<readonly unknown[]> {
  let start = cuts[0] ?? 0;
  for (const end of cuts.slice(1)) {
    yield parse(bytes, start + 1, end, "[", "]") as unknown[];
    start = end;
  }
}

/** Files that were joined end to end bring their byte order marks along. */
function skipBlanks(bytes: Buffer, start: number): number {
  while (start < bytes.length) {
    if ((bytes[start] ?? 0) <= SPACE) start++;
    else if (isAt(bytes, start, BYTE_ORDER_MARK)) start += BYTE_ORDER_MARK.length;
    else break;
  }
  return start;
}

function isAt(bytes: Buffer, start: number, mark: Buffer): boolean {
  return bytes[start] === mark[0] && bytes.subarray(start, start + mark.length).equals(mark);
}

/** Finds where a value ends and, in its list of items, the brackets and some of the commas between items. */
function outline(bytes: Buffer, start: number): { end: number; cuts: number[] } {
  if (bytes[start] !== OPEN_MAPPING && bytes[start] !== OPEN_LIST)
    throw syntaxError(bytes, start, "expected an object");
  const cuts: number[] = [];
  const length = bytes.length;
  let depth = 0;
  let itemDepth = -1;
  let nextCut = 0;
  for (let at = start; at < length; at++) {
    const byte = bytes[at];
    if (byte === QUOTE) {
      for (let inside = bytes[++at]; inside !== QUOTE && inside !== undefined; inside = bytes[++at]) {
        if (inside === BACKSLASH) at++;
      }
    } else if (byte === COMMA) {
      if (depth !== itemDepth || at < nextCut) continue;
      cuts.push(at);
      nextCut = at + BATCH_BYTES;
    } else if (byte === OPEN_MAPPING || byte === OPEN_LIST) {
      if (++depth > MAX_NESTING)
        throw new InputError(`line ${lineOf(bytes, at)}: nested deeper than the limit of ${MAX_NESTING}`);
      if (depth > 2 || byte !== OPEN_LIST || cuts.length > 0) continue;
      if (depth === 2 && !ITEMS_KEY.test(bytes.toString("latin1", Math.max(start, at - 64), at))) continue;
      cuts.push(at);
      itemDepth = depth;
      nextCut = at + BATCH_BYTES;
    } else if (byte === CLOSE_MAPPING || byte === CLOSE_LIST) {
      if (depth === itemDepth) {
        cuts.push(at);
        itemDepth = -1;
      }
      if (--depth === 0) return { end: at + 1, cuts };
    }
  }
  throw syntaxError(bytes, length, "it ends in the middle of an object; was the file cut short?");
}

function parse(bytes: Buffer, start: number, end: number, before: string, after: string): unknown {
  return attempt(before + textOf(bytes, start, end, "an object") + after, bytes, (at) => [start, at - before.length]);
}

/** `locate` turns a position in the text into a byte of the file and the number of characters beyond it. */
function attempt(text: string, bytes: Buffer, locate: (position: number) => [number, number]): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    // `JSON.parse` gives no position as data. The parser that does is slower, so only a faulty file loads it.
    const { visit, printParseErrorCode } = createRequire(import.meta.url)("jsonc-parser") as typeof Jsonc;
    const onError = (code: Jsonc.ParseErrorCode, position: number): never => {
      const [byte, characters] = locate(position);
      const passed = bytes.toString("utf8", byte, byte + 3 * Math.max(0, characters)).slice(0, characters);
      const cause = printParseErrorCode(code)
        .replace(/\B[A-Z]/g, " $&")
        .toLowerCase();
      throw syntaxError(bytes, byte + Buffer.byteLength(passed), cause);
    };
    visit(text, { onError }, { disallowComments: true });
    throw error;
  }
}

function syntaxError(bytes: Buffer, at: number, cause: string): JsonSyntaxError {
  return new JsonSyntaxError(`line ${lineOf(bytes, at)}: invalid JSON: ${cause}`);
}

export function lineOf(bytes: Buffer, offset: number): number {
  let line = 1;
  for (let at = 0; at < offset; at++) if (bytes[at] === NEWLINE) line++;
  return line;
}
