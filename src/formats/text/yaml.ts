import { FAILSAFE_SCHEMA, loadAll, mergeTag, nullCoreTag, YAMLException, defineScalarTag } from "js-yaml";
import { InputError } from "../../model/errors.js";
import { MAX_ALIASED_VALUES, MAX_NESTING } from "../limits.js";
import type { Document } from "./document.js";
import { textOf } from "./encoding.js";

// Scalars stay text until a field says what it needs, so that `rack: 01`, `zone: no` and `memory: 1e9` lose nothing.
const keptAsText = ["bool", "int", "float", "timestamp", "binary"].map((name) =>
  defineScalarTag(`tag:yaml.org,2002:${name}`, { resolve: (source) => source, identify: () => false }),
);
const schema = FAILSAFE_SCHEMA.withTags(nullCoreTag, mergeTag, keptAsText);

export function readYaml(bytes: Buffer, firstLine: number): Document[] {
  const text = textOf(bytes, 0, bytes.length, "the YAML").replace(/^\ufeff/gm, "");
  try {
    const values = loadAll(text, { schema, maxDepth: MAX_NESTING, maxTotalMergeKeys: MAX_ALIASED_VALUES });
    if (text.includes("*")) checkAliases(values, text.length);
    return values.map((value) => ({ value }));
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    const hint = hintFor(error, text);
    throw new InputError(
      `${error.mark ? `line ${error.mark.line + firstLine}: ` : ""}invalid YAML: ${error.reason}${hint ? `; ${hint}` : ""}`,
    );
  }
}

/** The usual slips of text that was pasted or joined. */
function hintFor({ reason, mark }: YAMLException, text: string): string | undefined {
  if (text.includes("\0")) return "is it compressed, or text in another encoding than UTF-8?";
  if (reason.includes("duplicated")) return "is a `---` missing between two objects?";
  if (reason.includes("complex keys") && text.includes("{{")) return "is it a template that has not been rendered?";
  const position = mark?.position ?? 0;
  const around = text.slice(Math.max(0, position - 200), position + 200);
  if (around.includes("```")) return "remove the Markdown fence";
  if (around.includes("\u00a0")) return "a no-break space stands where a space should";
  return /^\s*\/[/*]/m.test(around) ? "neither YAML nor JSON has // comments" : undefined;
}

/** Aliases share their values, so this measures the expansion without making it. */
function checkAliases(values: unknown, textLength: number): void {
  const measured = new Map<object, { size: number; height: number }>();
  const measure = (value: unknown, depth: number): { size: number; height: number } => {
    if (typeof value !== "object" || value === null)
      return { size: typeof value === "string" ? value.length / 64 + 1 : 1, height: 0 };
    let known = measured.get(value);
    if (depth + (known?.height ?? 0) > MAX_NESTING + 1) {
      throw new InputError(`aliases nest it deeper than the limit of ${MAX_NESTING}, or without end`);
    }
    if (known) return known;
    known = { size: 1, height: 1 };
    for (const inner of Object.values(value)) {
      const { size, height } = measure(inner, depth + 1);
      known = { size: known.size + size, height: Math.max(known.height, height + 1) };
    }
    if (known.size > textLength + MAX_ALIASED_VALUES) {
      throw new InputError(`aliases expand it by more than the limit of ${MAX_ALIASED_VALUES} values`);
    }
    measured.set(value, known);
    return known;
  };
  measure(values, 0);
}
