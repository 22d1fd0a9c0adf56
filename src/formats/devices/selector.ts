// The CEL selectors of device classes and requests.
import { checkCost } from "./cel-cost.js";
import { variablesOf } from "./cel-device.js";
import { selectorEnvironment } from "./cel-environment.js";
import { rewrite } from "./cel-rewrite.js";
import { fail } from "./cel-values.js";

/** All that a selector can see of a device. Names are qualified, as in `gpu.nvidia.com/memory`. */
export interface Description {
  readonly driver: string;
  /** A value is its type and its text, as in `int:4`, `bool:true`, `string:Hopper` or `version:9.0.0`. */
  readonly attributes: Readonly<Record<string, string>>;
  /** Quantities as they are written. */
  readonly capacity: Readonly<Record<string, string>>;
  readonly allowMultipleAllocations: boolean;
}

/** Whether the device is selected, or why that cannot be told. */
export type Verdict = boolean | { readonly fault: string };

/** The API server's limit. */
const MAX_EXPRESSION_BYTES = 10 * 1024;
const MAX_FAULT_LENGTH = 200;
const NOT_BOOLEAN = "the result is not a boolean";

/** Never throws: an expression that cannot be compiled gives the same fault for every device. */
export function compileSelector(expression: string): (device: Description) => Verdict {
  let evaluate: (variables: object) => unknown;
  try {
    evaluate = compile(expression);
  } catch (error) {
    const fault = faultOf(error);
    return () => fault;
  }
  return (device) => {
    try {
      const result = evaluate(variablesOf(device));
      return typeof result === "boolean" ? result : { fault: NOT_BOOLEAN };
    } catch (error) {
      return faultOf(error);
    }
  };
}

function compile(expression: string): (variables: object) => unknown {
  if (Buffer.byteLength(expression) > MAX_EXPRESSION_BYTES) fail(`it is longer than ${MAX_EXPRESSION_BYTES} bytes`);
  const environment = selectorEnvironment();
  const { ast } = environment.parse(expression);
  checkCost(ast);
  const program = environment.parse(rewrite(ast));
  const { error, type } = program.check();
  if (error) throw error;
  return type === "bool" || type === "dyn" ? program : fail(NOT_BOOLEAN);
}

function faultOf(error: unknown): Verdict {
  // The library's `message` goes on to draw the expression, in its rewritten form.
  const { summary, message } = error as Error & { summary?: string };
  const cause = (summary ?? message).replace(/(?<=overload for '(?:\w+\.)?)_/, "");
  return { fault: cause.charAt(0).toLowerCase() + cause.slice(1, MAX_FAULT_LENGTH) };
}
