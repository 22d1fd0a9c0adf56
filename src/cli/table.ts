export { levelName } from "../model/whereabouts.js";

const GAP = "   ";
const [MIN_WIDTH, MAX_PROSE_WIDTH] = [40, 117];
/** A last column with less room than this goes below its row instead. */
const MIN_COLUMN_WIDTH = 24;

/** Unlimited for a pipe, so that each row stays one line for grep. */
function screenWidth(): number {
  const columns = Number(process.env["COLUMNS"]) || (process.stdout.isTTY ? process.stdout.columns : 0);
  return columns > 0 ? Math.max(MIN_WIDTH, Math.floor(columns)) : Infinity;
}

/** Names from the input must not be able to move the cursor, start a line or reverse the text around them. */
export function printable(text: string): string {
  return text.replace(
    /[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** Columns as kubectl prints them, with the last one wrapped to fit the screen. Empty when there are no rows. */
export function table(header: readonly string[], rows: readonly (readonly (string | number)[])[]): string {
  if (rows.length === 0) return "";
  const cells = [header, ...rows].map((row) => row.map((cell) => printable(String(cell))));
  const widths = header.map((_, column) => cells.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0));
  const [last, screen] = [header.length - 1, screenWidth()];
  const start = widths.slice(0, last).reduce((sum, width) => sum + width + GAP.length, 0);
  const lineOf = (row: readonly string[]): string =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join(GAP)
      .trimEnd();
  return cells
    .flatMap((row) => {
      const [line, text] = [lineOf(row), row[last] ?? ""];
      // Moving one word below would not make the other columns fit.
      if (line.length <= screen || (start > screen && !text.includes(" "))) return line;
      const isBelow = screen - start < MIN_COLUMN_WIDTH || text.split(" ").some((word) => start + word.length > screen);
      if (isBelow) return [lineOf(row.slice(0, last)), ...wrap(text, GAP, screen)];
      const [first = "", ...rest] = wrap(text, " ".repeat(start), screen);
      return [line.slice(0, start) + first.trimStart(), ...rest];
    })
    .join("\n");
}

export function paragraph(text: string, indent = ""): string {
  return wrap(printable(text), indent, Math.min(MAX_PROSE_WIDTH, screenWidth())).join("\n");
}

/** A word that is longer than a line is kept whole, so that a name can be copied. */
function wrap(text: string, indent: string, width: number): string[] {
  const lines = text.match(new RegExp(`\\S.{0,${width - indent.length - 1}}(?=\\s|$)|\\S+`, "g")) ?? [];
  return lines.map((line) => indent + line);
}

/** Joins the parts that are not empty, with a blank line between them. */
export function page(parts: readonly string[]): string {
  return `${parts.filter(Boolean).join("\n\n")}\n`;
}
