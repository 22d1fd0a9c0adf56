import { isInteger, OPERATORS, type Requirement, type Selector, selectorOf } from "../../model/selector.js";
import type { Field } from "../field.js";

const SET_OPERATORS = OPERATORS.filter((operator) => operator !== "Gt" && operator !== "Lt");

export function readRequirements(list: Field, operators: readonly Requirement["operator"][] = OPERATORS): Selector {
  return list.items().map((item) => {
    const operator = item.get("operator").choice(operators);
    const values = item.get("values").texts();
    if ((operator === "In" || operator === "NotIn") && values.length === 0)
      item.get("values").fail(`${operator} needs a value`);
    if ((operator === "Gt" || operator === "Lt") && (values.length !== 1 || !isInteger(values[0]))) {
      item.get("values").fail(`${operator} needs one whole number`);
    }
    return { key: item.get("key").name(), operator, values };
  });
}

export function readLabelSelector(selector: Field): Selector | undefined {
  if (!selector.present) return undefined;
  rejectUnknown(selector, ["matchLabels", "matchExpressions"]);
  return [
    ...selectorOf(selector.get("matchLabels").labels()),
    ...readRequirements(selector.get("matchExpressions"), SET_OPERATORS),
  ];
}

/** For small, long-stable mappings in which a misspelt key would silently lift a rule. */
export function rejectUnknown(mapping: Field, known: readonly string[]): void {
  for (const key in mapping.mapping()) {
    if (!known.includes(key)) mapping.get(key).fail(`unknown field; expected one of ${known.join(", ")}`);
  }
}
