// Macros that cel-rewrite.ts puts in where the library treats an error otherwise than Kubernetes does.
import type { ASTNode } from "@marcbachmann/cel-js";
import { fail, Semver } from "./cel-values.js";

// The library documents these hooks, but has no types for them.
interface Type {
  readonly valueType: Type;
}
interface Checker {
  readonly registry: { getListType(item: Type): Type };
  check(node: ASTNode, context: unknown): Type;
}
interface Evaluator {
  tryEval(node: ASTNode, context: unknown): unknown;
}

type Expander = (call: { args: [ASTNode] }) => object;

/** A macro of one argument. `finish` gets the argument's value or its error. */
function macro(typeOf: (argument: Type, checker: Checker) => Type, finish: (outcome: unknown) => unknown): Expander {
  return ({ args: [argument] }) => ({
    async: false,
    typeCheck: (checker: Checker, _: unknown, context: unknown) => typeOf(checker.check(argument, context), checker),
    evaluate: (evaluator: Evaluator, _: unknown, context: unknown) => finish(evaluator.tryEval(argument, context)),
  });
}

function valueOf(outcome: unknown): unknown {
  if (outcome instanceof Error) throw outcome;
  return outcome;
}

export const MACROS = {
  // An error in the value of a `cel.bind` counts only if the variable is read, so it is kept in a box until then.
  "_box(ast): dyn": macro(
    (type, { registry }) => registry.getListType(type),
    (outcome) => [outcome],
  ),
  "_unbox(ast): dyn": macro(
    (type) => type.valueType,
    (box) => valueOf((box as unknown[])[0]),
  ),
  // `version == '1.0.0'` is an error, where other values of different types are just unequal.
  "_notVersion(ast): dyn": macro(
    (type) => type,
    (outcome) => (outcome instanceof Semver ? fail("a version can only equal a semver()") : valueOf(outcome)),
  ),
};
