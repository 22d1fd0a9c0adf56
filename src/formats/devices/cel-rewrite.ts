// Spells a selector again in the CEL that the library has. Its built-in functions cannot be replaced, so calls to those
// that differ from Kubernetes' are renamed, and the macros that it lacks are written out.
import type { ASTNode } from "@marcbachmann/cel-js";
import { patternOf } from "./cel-environment.js";
import { fail } from "./cel-values.js";

const RENAMED = new Set(["matches/1", "matches/2", "lowerAscii/0", "upperAscii/0", "indexOf/2"]);
const NAMESPACED = new Set(["sets.contains", "sets.equivalent", "sets.intersects", "lists.range", "strings.quote"]);
const SCOPING = /^(all|exists|exists_one|existsOne|map|filter|sortBy|transformList|transformMap|optMap|optFlatMap)$/;
export const SELF = "_self";
export const PATTERN_FUNCTIONS = new Set(["matches", "find", "findAll"]);

export const isNamespaced = (receiver: ASTNode, name: string): boolean =>
  receiver.op === "id" && NAMESPACED.has(`${receiver.args}.${name}`);

/** The variables that a macro declares in its first arguments. */
export function variablesIn(name: string, args: readonly ASTNode[]): string[] {
  const count = name === "bind" ? 1 : !SCOPING.test(name) ? 0 : name !== "map" && args.length > 2 ? 2 : 1;
  return args.slice(0, count).map((arg) => (arg.op === "id" ? arg.args : fail(`${name} needs a variable's name`)));
}

/** The variables in scope that `cel.bind` declared. */
type Boxed = readonly string[];

const renamed = (name: string, args: readonly ASTNode[]): string =>
  RENAMED.has(`${name}/${args.length}`) ? `_${name}` : name;

/** In brackets, unless it binds as tightly as a field does. */
function operand(node: ASTNode, boxed: Boxed): string {
  return /^(value|id|r?call|list|map)$|^[.[]/.test(node.op) ? rewrite(node, boxed) : `(${rewrite(node, boxed)})`;
}

export function rewrite(node: ASTNode, boxed: Boxed = []): string {
  const whole = (child: ASTNode): string => rewrite(child, boxed);
  const tight = (child: ASTNode): string => operand(child, boxed);
  switch (node.op) {
    case "value":
      return node.input.slice(node.start, node.end);
    case "id":
      return boxed.includes(node.args) ? `_unbox(${node.args})` : node.args;
    case ".":
    case ".?":
      return `${tight(node.args[0])}${node.op}${node.args[1]}`;
    case "[]":
    case "[?]":
      return `${tight(node.args[0])}${node.op.slice(0, -1)}${whole(node.args[1])}]`;
    case "list":
      return `[${node.args.map(whole).join(", ")}]`;
    case "map":
      // The library's own literal turns every key into a string.
      if (node.args.some(([key]) => key.op === "value" && typeof key.args !== "string"))
        return `_toMap([${node.args.map(([key, value]) => `[dyn(${whole(key)}), dyn(${whole(value)})]`).join(", ")}])`;
      return `{${node.args.map(([key, value]) => `${tight(key)}: ${whole(value)}`).join(", ")}}`;
    case "!_":
    case "-_":
      return node.op[0] + tight(node.args);
    case "?:":
      return `${tight(node.args[0])} ? ${tight(node.args[1])} : ${whole(node.args[2])}`;
    case "in":
      return `${tight(node.args[0])} in _listed(${whole(node.args[1])})`;
    case "call":
      return call(...node.args, boxed);
    case "rcall":
      return method(...node.args, boxed);
    default: {
      const [left, right] = node.args;
      if (node.op === "==" && right.op === "value" && right.args !== null)
        return `_notVersion(${whole(left)}) == ${whole(right)}`;
      // A long chain of `||` would pass the parser's depth limit if each link had brackets.
      return `${left.op === node.op ? whole(left) : tight(left)} ${node.op} ${tight(right)}`;
    }
  }
}

function call(name: string, args: readonly ASTNode[], boxed: Boxed): string {
  const [first] = args;
  if (name === "has" && args.length === 1 && first?.op === ".") {
    const [owner, key] = first.args;
    const test = `_has(${rewrite(owner, boxed)}, '${key}')`;
    // The operand that is never evaluated makes an unknown field of `device` a type error.
    return owner.op === "id" ? `(${test} && (true || dyn(${rewrite(first, boxed)})))` : test;
  }
  // The library would read an empty string as 0.
  if (first && args.length === 1 && (name === "int" || name === "uint"))
    return `${name}(_notEmpty(${rewrite(first, boxed)}))`;
  return `${renamed(name, args)}(${args.map((arg) => rewrite(arg, boxed)).join(", ")})`;
}

function method(name: string, receiver: ASTNode, args: readonly ASTNode[], boxed: Boxed): string {
  if (isNamespaced(receiver, name)) return call(`_${rewrite(receiver)}_${name}`, args, boxed);
  const variables = variablesIn(name, args);
  if (name === "bind" && args.length === 3) {
    const [value, body] = [rewrite(args[1]!, boxed), rewrite(args[2]!, [...boxed, ...variables])];
    return `${operand(receiver, boxed)}.bind(${variables[0]}, _box(${value}), ${body})`;
  }
  const [pattern] = args;
  // A bad literal pattern is a fault even where no device reaches it.
  if (PATTERN_FUNCTIONS.has(name) && pattern?.op === "value" && typeof pattern.args === "string")
    patternOf(pattern.args);

  const unshadowed = boxed.filter((variable) => !variables.includes(variable));
  const parts = args.map((arg) => rewrite(arg, unshadowed));
  const body = macro(name, parts);
  if (body !== undefined) return `cel.bind(${SELF}, ${rewrite(receiver, boxed)}, ${body})`;
  return `${operand(receiver, boxed)}.${renamed(name, args)}(${parts.join(", ")})`;
}

/** A macro that the library lacks, applied to the variable SELF. */
function macro(name: string, parts: readonly string[]): string | undefined {
  const [first, second, third, fourth] = parts;
  const withValue = (body = ""): string => `cel.bind(${second}, ${SELF}[${first}], ${body})`;
  const mapped = (item: string): string =>
    `_keys(${SELF}).map(${first}, ${fourth === undefined ? "" : `${withValue(third)}, `}${withValue(item)})`;
  const ifPresent = (body: string): string =>
    `${SELF}.hasValue() ? cel.bind(${first}, ${SELF}.value(), ${body}) : optional.none()`;
  switch (`${name}/${parts.length}`) {
    case "all/3":
    case "exists/3":
    case "exists_one/3":
    case "existsOne/3":
      return `_keys(${SELF}).${name.replace("One", "_one")}(${first}, ${withValue(third)})`;
    case "transformList/3":
    case "transformList/4":
      return mapped(parts.at(-1)!);
    case "transformMap/3":
    case "transformMap/4":
      return `_toMap(${mapped(`[dyn(${first}), dyn(${parts.at(-1)})]`)})`;
    case "sortBy/2":
      return `${SELF}._sortBy(${SELF}.map(${first}, ${second}))`;
    case "optMap/2":
      return ifPresent(`optional.of(${second})`);
    case "optFlatMap/2":
      return ifPresent(second!);
    default:
      return undefined;
  }
}
