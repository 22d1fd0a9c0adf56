export type Labels = Readonly<Record<string, string>>;

export const NO_LABELS: Labels = Object.freeze({});

/** Labels are plain objects as parsed, so a key such as `constructor` must not find the prototype's. */
export function labelOf(labels: Labels, key: string): string | undefined {
  const value = labels[key];
  return typeof value === "string" ? value : undefined;
}

export const OPERATORS = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"] as const;

export interface Requirement {
  readonly key: string;
  readonly operator: (typeof OPERATORS)[number];
  readonly values: readonly string[];
}

/** Every requirement must hold, so an empty selector matches everything. */
export type Selector = readonly Requirement[];

export function meets({ operator, values }: Requirement, value: string | undefined): boolean {
  switch (operator) {
    case "In":
      return value !== undefined && values.includes(value);
    case "NotIn":
      return value === undefined || !values.includes(value);
    case "Exists":
      return value !== undefined;
    case "DoesNotExist":
      return value === undefined;
    case "Gt":
    case "Lt": {
      if (!isInteger(value) || !isInteger(values[0])) return false;
      return operator === "Gt" ? BigInt(value) > BigInt(values[0]) : BigInt(value) < BigInt(values[0]);
    }
  }
}

export function isInteger(text: string | undefined): text is string {
  return text !== undefined && /^[+-]?\d{1,19}$/.test(text);
}

export function matches(selector: Selector, labels: Labels): boolean {
  return selector.every((requirement) => meets(requirement, labelOf(labels, requirement.key)));
}

export function selectorOf(labels: Labels): Selector {
  return Object.entries(labels).map(([key, value]) => ({ key, operator: "In", values: [value] }));
}
