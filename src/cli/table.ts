import { HOSTNAME } from "../model/node.js";

/** Names from the input must not be able to move the cursor, start a line or reverse the text around them. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** Columns as kubectl prints them. Empty when there are no rows. */
export function table(header: readonly string[], rows: readonly (readonly (string | number)[])[]): string {
  if (rows.length === 0) return "";
  const cells = [header, ...rows].map((row) => row.map((cell) => printable(String(cell))));
  const widths = header.map((_, column) => cells.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0));
  return cells
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join("   ")
        .trimEnd(),
    )
    .join("\n");
}

const LINE_WIDTH = 116;

export function paragraph(text: string, indent = ""): string {
  const lines = printable(text).match(new RegExp(`\\S.{0,${LINE_WIDTH - indent.length}}(?=\\s|$)|\\S+`, "g")) ?? [];
  return lines.map((line) => indent + line).join("\n");
}

/** Joins the parts that are not empty, with a blank line between them. */
export function page(parts: readonly string[]): string {
  return `${parts.filter(Boolean).join("\n\n")}\n`;
}

/** `example.com/rack` is a rack. */
export function levelName(key: string): string {
  return key === HOSTNAME ? "node" : key.slice(key.lastIndexOf("/") + 1);
}
