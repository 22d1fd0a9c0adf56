import { JsonSyntaxError, looksLikeJson, readJson } from "./json.js";
import { toUtf8 } from "./encoding.js";

/** One top-level value. With `items`, its own list of items is empty and they come in batches instead. */
export interface Document {
  readonly value: unknown;
  readonly items?: Iterable<readonly unknown[]>;
}

/** Up to this size a file may be handwritten: flow-style YAML, or JSON with comments or between `---` lines. */
const MAX_HANDWRITTEN_BYTES = 2 ** 21;

export async function readDocuments(raw: Buffer): Promise<Iterable<Document>> {
  const bytes = toUtf8(raw);
  if (!looksLikeJson(bytes)) return readAsYaml(bytes);
  if (bytes.length > MAX_HANDWRITTEN_BYTES) return readJson(bytes);
  try {
    return [...readJson(bytes)].map(({ value, items }) => (items ? { value, items: [...items] } : { value }));
  } catch (error) {
    if (!(error instanceof JsonSyntaxError)) throw error;
    // YAML would take `// note` or a lost comma for part of a key, and so read another object than was meant.
    if (/^\s*(\/\/|\/\*)|[,{[]\s*(\/\/|\/\*)/m.test(bytes.toString())) throw error;
    return readAsYaml(bytes).catch(() => Promise.reject(error));
  }
}

async function readAsYaml(bytes: Buffer): Promise<Document[]> {
  // Loaded here so that reading JSON does not pay for it.
  const { readYaml } = await import("./yaml.js");
  return readYaml(bytes);
}
