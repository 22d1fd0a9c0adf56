// Spells a selector again in the CEL that the library has. Its built-in functions cannot be replaced, so calls to those
// that differ from Kubernetes' are renamed, and the macros that it lacks are written out.
import type { ASTNode } from "@marcbachmann/cel-js";
import { patternOf } from "./cel-environment.js";

const RENAMED = new Set(["matches", "lowerAscii", "upperAscii"]);
const NAMESPACES = new Set(["sets", "lists", "strings"]);
export const PATTERN_FUNCTIONS = new Set(["matches", "find", "findAll"]);

export const isNamespace = (node: ASTNode): boolean => node.op === "id" && NAMESPACES.has(node.args);

const renamed = (name: string): string => (RENAMED.has(name) ? `_${name}` : name);
const listed = (nodes: readonly ASTNode[]): string => nodes.map(rewrite).join(", ");

/** In brackets, unless it binds as tightly as a field does. */
function operand(node: ASTNode): string {
  return /^[a-z]{3,}$|^id$|^[.[]/.test(node.op) ? rewrite(node) : `(${rewrite(node)})`;
}

export function rewrite(node: ASTNode): string {
  switch (node.op) {
    case "value":
      return node.input.slice(node.start, node.end);
    case "id":
      return node.args;
    case ".":
    case ".?":
      return `${operand(node.args[0])}${node.op}${node.args[1]}`;
    case "[]":
    case "[?]":
      return `${operand(node.args[0])}${node.op.slice(0, -1)}${rewrite(node.args[1])}]`;
    case "list":
      return `[${listed(node.args)}]`;
    case "map":
      return `{${node.args.map(([key, value]) => `${operand(key)}: ${rewrite(value)}`).join(", ")}}`;
    case "!_":
    case "-_":
      return node.op[0] + operand(node.args);
    case "?:":
      return `${operand(node.args[0])} ? ${operand(node.args[1])} : ${rewrite(node.args[2])}`;
    case "in":
      return `${operand(node.args[0])} in _listed(${rewrite(node.args[1])})`;
    case "call":
      return call(...node.args);
    case "rcall":
      return method(...node.args);
    default: {
      // A long chain of `||` would pass the parser's depth limit if each link had brackets.
      const [left, right] = node.args;
      return `${left.op === node.op ? rewrite(left) : operand(left)} ${node.op} ${operand(right)}`;
    }
  }
}

function call(name: string, args: readonly ASTNode[]): string {
  const [field] = args;
  if (name === "has" && args.length === 1 && field?.op === ".") {
    // The branch that is never taken has the field's type checked.
    const [owner, key] = field.args;
    return owner.op === "id"
      ? `(true ? _has(${owner.args}, '${key}') : dyn(${rewrite(field)}))`
      : `_has(${rewrite(owner)}, '${key}')`;
  }
  return `${renamed(name)}(${listed(args)})`;
}

function method(name: string, receiver: ASTNode, args: readonly ASTNode[]): string {
  if (isNamespace(receiver)) return `_${rewrite(receiver)}_${name}(${listed(args)})`;
  const [pattern] = args;
  // A bad literal pattern is a fault even where no device reaches it.
  if (PATTERN_FUNCTIONS.has(name) && pattern?.op === "value" && typeof pattern.args === "string")
    patternOf(pattern.args);

  const parts = args.map(rewrite);
  const self = `_self${receiver.start}_${receiver.end}`;
  const body = macro(name, self, parts);
  if (body !== undefined) return `cel.bind(${self}, ${rewrite(receiver)}, ${body})`;
  return `${operand(receiver)}.${renamed(name)}(${parts.join(", ")})`;
}

/** A macro that the library lacks, applied to the variable `self`. */
function macro(name: string, self: string, parts: readonly string[]): string | undefined {
  const [first, second, third, fourth] = parts;
  const withValue = (body = ""): string => `cel.bind(${second}, ${self}[${first}], ${body})`;
  const mapped = (item: string): string =>
    `_keys(${self}).map(${first}, ${fourth === undefined ? "" : `${withValue(third)}, `}${withValue(item)})`;
  const ifPresent = (body: string): string =>
    `${self}.hasValue() ? cel.bind(${first}, ${self}.value(), ${body}) : optional.none()`;
  switch (`${name}/${parts.length}`) {
    case "all/3":
    case "exists/3":
    case "exists_one/3":
    case "existsOne/3":
      return `_keys(${self}).${name.replace("One", "_one")}(${first}, ${withValue(third)})`;
    case "transformList/3":
    case "transformList/4":
      return mapped(parts.at(-1)!);
    case "transformMap/3":
    case "transformMap/4":
      return `_toMap(${mapped(`[dyn(${first}), dyn(${parts.at(-1)})]`)})`;
    case "sortBy/2":
      return `${self}._sortBy(${self}.map(${first}, ${second}))`;
    case "optMap/2":
      return ifPresent(`optional.of(${second})`);
    case "optFlatMap/2":
      return ifPresent(second!);
    default:
      return undefined;
  }
}
