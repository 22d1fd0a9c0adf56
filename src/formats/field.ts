import { InputError } from "../model/errors.js";
import { type Amounts, CPU, parseQuantity } from "../model/quantity.js";
import { type Labels, NO_LABELS } from "../model/selector.js";

export type Mapping = Readonly<Record<string, unknown>>;

export function isMapping(value: unknown): value is Mapping {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

// YAML 1.1, which kubectl reads, has more spellings of these than JSON.
const TRUE = /^(true|yes|y|on)$/i;
const FALSE = /^(false|no|n|off)$/i;

const DECIMAL = /^[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?$/;

// A cluster spells its amounts in few ways, and parsing one exactly is slow.
const MAX_REMEMBERED_QUANTITIES = 10_000;
const milliQuantities = new Map<unknown, number>();
const unitQuantities = new Map<unknown, number>();

const NO_AMOUNTS: Amounts = new Map();
const MAX_SHOWN_LENGTH = 60;

/** A value in an object that knows its own path, so that every complaint can name it. Null reads as absent. */
export class Field {
  constructor(
    readonly value: unknown,
    private readonly parent?: Field,
    private readonly key?: string | number,
  ) {}

  get present(): boolean {
    return this.value !== undefined && this.value !== null;
  }

  get path(): string {
    if (!this.parent || this.key === undefined) return "";
    const above = this.parent.path;
    if (typeof this.key === "number" || !/^\w+$/.test(this.key)) return `${above}[${this.key}]`;
    return above ? `${above}.${this.key}` : this.key;
  }

  fail(cause: string): never {
    throw new InputError(this.path ? `${this.path}: ${cause}` : cause);
  }

  expected(what: string): never {
    return this.fail(this.present ? `expected ${what}, found ${describe(this.value)}` : `missing; expected ${what}`);
  }

  get(key: string): Field {
    // Spelt out, since a dump makes millions of these calls, many before V8 has inlined anything.
    const { value } = this;
    if (value === undefined || value === null) return new Field(undefined, this, key);
    if (typeof value !== "object" || Array.isArray(value)) return this.expected("a mapping");
    return new Field((value as Mapping)[key], this, key);
  }

  mapping(): Mapping {
    return isMapping(this.value) ? this.value : this.present ? this.expected("a mapping") : NO_LABELS;
  }

  items(): Field[] {
    if (!this.present) return [];
    if (!Array.isArray(this.value)) return this.expected("a list");
    return this.value.map((item: unknown, index) => new Field(item, this, index));
  }

  /** A number or boolean where text belongs is read as its spelling: `rack: 7`. */
  optionalText(): string | undefined {
    const { value } = this;
    if (typeof value === "string" || value === undefined) return value;
    if (typeof value === "number" || typeof value === "boolean") return String(value);
    return this.present ? this.expected("text") : undefined;
  }

  /** Kubernetes makes no difference between an empty name and none. */
  optionalName(): string | undefined {
    const { value } = this;
    return (typeof value === "string" || value === undefined ? value : this.optionalText()) || undefined;
  }

  name(): string {
    return this.optionalName() ?? this.expected("a name");
  }

  texts(): string[] {
    return this.items().map((item) => item.optionalText() ?? "");
  }

  optionalChoice<T extends string>(choices: readonly T[]): T | undefined {
    const text = this.optionalName();
    return text === undefined ? undefined : (choices.find((choice) => choice === text) ?? this.choice(choices));
  }

  choice<T extends string>(choices: readonly T[]): T {
    return choices.find((choice) => choice === this.value) ?? this.expected(`one of ${choices.join(", ")}`);
  }

  optionalInteger(least = 0, most = 2 ** 31 - 1): number | undefined {
    return this.present ? this.integer(least, most) : undefined;
  }

  integer(least = 0, most = 2 ** 31 - 1): number {
    const number =
      typeof this.value === "string" && /^[+-]?\d+(\.0*)?$/.test(this.value) ? Number(this.value) : this.value;
    if (typeof number === "number" && Number.isInteger(number) && number >= least && number <= most) return number;
    return this.expected(`a whole number from ${least} to ${most}`);
  }

  number(): number {
    const number = typeof this.value === "string" && DECIMAL.test(this.value) ? Number(this.value) : this.value;
    return typeof number === "number" && Number.isFinite(number) ? number : this.expected("a number");
  }

  flag(): boolean {
    const text = this.optionalText() ?? "false";
    return TRUE.test(text) || (FALSE.test(text) ? false : this.expected("true or false"));
  }

  timeMs(): number | undefined {
    const text = this.optionalName();
    if (text === undefined) return undefined;
    // Date.parse alone would guess at 01/02/2026, and read a time without a zone in this machine's.
    const time = /^\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:\d\d)$/.test(text) ? Date.parse(text) : NaN;
    return Number.isNaN(time) ? this.expected("a time such as 2026-03-02T10:00:00Z") : time;
  }

  optionalQuantity(resource: string): number | undefined {
    return this.present ? this.quantity(resource) : undefined;
  }

  quantity(resource: string): number {
    const remembered = resource === CPU ? milliQuantities : unitQuantities;
    const known = remembered.get(this.value);
    if (known !== undefined) return known;
    const isScalar = typeof this.value === "string" || typeof this.value === "number";
    const amount = isScalar ? parseQuantity(String(this.value).trim(), resource) : undefined;
    if (amount === undefined) return this.expected("a quantity such as 2, 500m or 1.5Gi");
    if (amount < 0) return this.expected("a quantity that is not negative");
    if (remembered.size >= MAX_REMEMBERED_QUANTITIES) remembered.clear();
    remembered.set(this.value, amount);
    return amount;
  }

  amounts(): Amounts {
    if (!this.present) return NO_AMOUNTS;
    const amounts = new Map<string, number>();
    for (const resource in this.mapping()) amounts.set(resource, this.get(resource).quantity(resource));
    return amounts;
  }

  labels(): Labels {
    const mapping = this.mapping();
    for (const key in mapping) {
      if (typeof mapping[key] === "string") continue;
      return Object.fromEntries(Object.keys(mapping).map((key) => [key, this.get(key).optionalText() ?? ""]));
    }
    return mapping as Labels;
  }
}

function describe(value: unknown): string {
  if (Array.isArray(value)) return "a list";
  if (isMapping(value)) return "a mapping";
  const text = JSON.stringify(value);
  return text.length > MAX_SHOWN_LENGTH ? `${text.slice(0, MAX_SHOWN_LENGTH)}...` : text;
}

/** Runs `read`, and says where any complaint about the input comes from. */
export function within<T>(place: string | (() => string), read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    throw new InputError(`${typeof place === "string" ? place : place()}: ${error.message}`);
  }
}
