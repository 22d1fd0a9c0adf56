import { writeFile } from "node:fs/promises";
import { InputError } from "../model/errors.js";

/** One list item to a line: as easy to grep and diff as indented JSON, at a third of the size. */
export function toJson(result: object): string {
  const fields = Object.entries(result).map(([key, value]: [string, unknown]) => {
    const text =
      Array.isArray(value) && value.length > 0
        ? `[\n    ${value.map((item) => JSON.stringify(item)).join(",\n    ")}\n  ]`
        : JSON.stringify(value);
    return `  ${JSON.stringify(key)}: ${text}`;
  });
  return `{\n${fields.join(",\n")}\n}\n`;
}

export async function toYaml(result: object): Promise<string> {
  const { dump } = await import("js-yaml");
  return dump(result, { noRefs: true, lineWidth: -1 });
}

export async function writeReport(file: string, page: string): Promise<void> {
  await writeFile(file, page).catch((error: Error) => Promise.reject(new InputError(`--report: ${error.message}`)));
}
