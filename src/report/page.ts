// One page that needs nothing else. Text becomes markup only through `html`, which escapes what it is given.
import { createHash } from "node:crypto";
import type { Rows } from "../queries/simulate/tables.js";

export class Markup {
  constructor(readonly source: string) {}
}

type Part = Markup | string | number | false | undefined | readonly Part[];

export function html(strings: TemplateStringsArray, ...parts: readonly Part[]): Markup {
  return new Markup(
    strings.reduce((source, text, index) => source + sourceOf(parts[index - 1]) + text.replace(/\n\s*/g, " ")),
  );
}

function sourceOf(part: Part): string {
  if (part instanceof Markup) return part.source;
  if (typeof part === "object") return part.map(sourceOf).join("");
  if (part === false || part === undefined) return "";
  return String(part)
    .replace(/[&<>"']/g, (mark) => `&#${mark.charCodeAt(0)};`)
    .replace(/[\u202a-\u202e\u2066-\u2069]/g, "\ufffd");
}

export function colourOf(index: number): string {
  // The golden angle keeps neighbours apart.
  return `hsl(${Math.round(45 + ((170 + index * 103.1) % 270))} 62% ${index % 2 === 0 ? 42 : 52}%)`;
}

export function tableOf({ header, rows }: Rows): Markup {
  const cells = (row: Rows["rows"][number]): Markup[] => row.map((cell) => html`<td>${cell}</td>`);
  return html`<table><tr>${header.map((name) => html`<th>${name}</th>`)}</tr>${rows.map((row) => html`<tr>${cells(row)}</tr>`)}</table>`;
}

const STYLE = `
:root { color-scheme: light dark; --paper: #fff; --ink: #1d232b; --soft: #4a5563; --line: #cfd6df }
@media (prefers-color-scheme: dark) { :root { --paper: #14181d; --ink: #e8ecf1; --soft: #a9b3c0; --line: #3b4450 } }
body { font: 14px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper); margin: 24px; overflow-wrap: anywhere }
h1 { font-size: 20px; margin: 0 } h2 { font-size: 15px; margin: 20px 0 6px } p { margin: 4px 0; color: var(--soft) }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: 12px 0 }
th, td { padding: 3px 12px; text-align: right; border-bottom: 1px solid var(--line) } tr > :first-child { text-align: left }
.key { display: inline-block; width: 11px; height: 11px; margin: 0 5px -1px 0; border-radius: 2px; background: var(--colour) }
.legend > span { margin-right: 16px; white-space: nowrap }`;

export function page(title: string, body: Markup, style = "", script = ""): string {
  const policy = `default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-${createHash("sha256").update(script).digest("base64")}'`;
  const head = html`<meta charset="utf-8" /><meta name="viewport" content="width=device-width" /><meta http-equiv="Content-Security-Policy" content="${policy}" /><title>${title}</title>`;
  return `<!doctype html><html lang="en">${head.source}<style>${STYLE}${style}</style>${body.source}<script>${script}</script></html>\n`;
}

export function legendOf(entries: readonly (readonly [name: string, colour: string])[]): Markup {
  return html`<p class="legend">${entries.map(([name, colour]) => html`<span><i class="key" style="--colour:${colour}"></i>${name}</span> `)}</p>`;
}
