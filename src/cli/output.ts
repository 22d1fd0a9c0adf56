import { writeFile } from "node:fs/promises";
import { InputError } from "../model/errors.js";

const PIECE_LENGTH = 2 ** 20;

/** One list item to a line: as easy to grep and diff as indented JSON, at a third of the size. */
export function toJson(result: object): string {
  return [...jsonPieces(result)].join("");
}

/** The same in pieces, since a result that shares its parts may be far longer as text than in memory. */
export function* jsonPieces(result: object): Generator<string, void, void> {
  let [text, separator] = ["{", "\n"];
  for (const [key, value] of Object.entries(result) as [string, unknown][]) {
    text += `${separator}  ${JSON.stringify(key)}: `;
    separator = ",\n";
    const items = Array.isArray(value) ? (value as unknown[]) : [];
    for (let index = 0; index < items.length; index++) {
      text += `${index === 0 ? "[" : ","}\n    ${JSON.stringify(items[index])}`;
      if (text.length < PIECE_LENGTH) continue;
      yield text;
      text = "";
    }
    text += items.length > 0 ? "\n  ]" : JSON.stringify(value);
  }
  yield `${text}\n}\n`;
}

export async function toYaml(result: object): Promise<string> {
  const { dump } = await import("js-yaml");
  return dump(result, { noRefs: true, lineWidth: -1 });
}

export async function writeReport(file: string, page: string): Promise<void> {
  await writeFile(file, page).catch((error: Error) => Promise.reject(new InputError(`--report: ${error.message}`)));
}
