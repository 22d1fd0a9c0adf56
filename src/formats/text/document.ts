import { toUtf8 } from "./encoding.js";
import { JsonSyntaxError, lineOf, looksLikeJson, readJson } from "./json.js";

/** One top-level value. With `items`, its own list of items is empty and they come in batches instead. */
export interface Document {
  readonly value: unknown;
  readonly items?: Iterable<readonly unknown[]>;
}

/** Up to this size a file may be handwritten, and what looks like JSON may be flow-style YAML. */
const MAX_HANDWRITTEN_BYTES = 2 ** 21;

export async function* readDocuments(raw: Buffer): AsyncGenerator<Document> {
  const bytes = toUtf8(raw);
  if (!looksLikeJson(bytes)) yield* await readAsYaml(bytes);
  else if (bytes.length > MAX_HANDWRITTEN_BYTES) yield* readJsonThenYaml(bytes);
  else yield* await readHandwritten(bytes);
}

/** A dump and a manifest may be joined by `---`. */
async function* readJsonThenYaml(bytes: Buffer): AsyncGenerator<Document> {
  const end = yield* readJson(bytes);
  if (end < bytes.length) yield* await readAsYaml(bytes.subarray(end), lineOf(bytes, end));
}

async function readHandwritten(bytes: Buffer): Promise<Document[]> {
  try {
    const documents: Document[] = [];
    for await (const { value, items } of readJsonThenYaml(bytes))
      documents.push(items ? { value, items: [...items] } : { value });
    return documents;
  } catch (error) {
    if (!(error instanceof JsonSyntaxError)) throw error;
    const text = bytes.toString();
    // YAML would take `// note` for part of a key, and so read another object than was meant.
    if (/^\s*(\/\/|\/\*)|[,{[]\s*(\/\/|\/\*)/m.test(text)) throw error;
    // Neither a `---` line nor a zero byte is ever meant as JSON, so the YAML error says more of them.
    return /^---|\0/m.test(text) ? readAsYaml(bytes) : readAsYaml(bytes).catch(() => Promise.reject(error));
  }
}

async function readAsYaml(bytes: Buffer, firstLine = 1): Promise<Document[]> {
  // The YAML library is loaded here so that reading JSON does not pay for it.
  const { readYaml } = await import("./yaml.js");
  return readYaml(bytes, firstLine);
}
