// What Kubernetes adds to CEL for selectors. Names that start with `_` are reached only through cel-rewrite.ts.
import { createRequire } from "node:module";
import type * as Cel from "@marcbachmann/cel-js";
import type * as Re2 from "re2js";
import { Device, Domains, knownQuantity, knownSemver } from "./cel-device.js";
import { MACROS } from "./cel-macros.js";
import { fail, order, Quantity, remembering, Semver, semverOf } from "./cel-values.js";

type Functions = Record<string, (...args: never[]) => unknown>;
type List = readonly unknown[];

const load = (name: string): unknown => createRequire(import.meta.url)(name);

export const patternOf = remembering((pattern) => (load("re2js") as typeof Re2).RE2JS.compile(pattern), 64);

const ZERO = new Quantity(0n, true);
const QUANTITIES: Functions = {
  "quantity(string): Quantity": knownQuantity,
  "isQuantity(string): bool": (text: string) => Quantity.parse(text) !== undefined,
  "sign(Quantity): int": (self: Quantity) => BigInt(self.compareTo(ZERO)),
  "Quantity.isInteger(): bool": (self: Quantity) => self.toInteger() !== undefined,
  "Quantity.asInteger(): int": (self: Quantity) => self.toInteger() ?? fail("the quantity is not an integer"),
  "Quantity.asApproximateFloat(): double": (self: Quantity) => self.toFloat(),
  "Quantity.add(Quantity): Quantity": (self: Quantity, other: Quantity) => self.plus(other, 1n),
  "Quantity.add(int): Quantity": (self: Quantity, other: bigint) => self.plus(other, 1n),
  "Quantity.sub(Quantity): Quantity": (self: Quantity, other: Quantity) => self.plus(other, -1n),
  "Quantity.sub(int): Quantity": (self: Quantity, other: bigint) => self.plus(other, -1n),
};

const VERSIONS: Functions = {
  "semver(string): Semver": knownSemver,
  "semver(string, bool): Semver": semverOf,
  "isSemver(string): bool": (text: string) => Semver.parse(text) !== undefined,
  "isSemver(string, bool): bool": (text: string, lenient: boolean) => Semver.parse(text, lenient) !== undefined,
  "Semver.major(): int": (self: Semver) => self.numberAt(0),
  "Semver.minor(): int": (self: Semver) => self.numberAt(1),
  "Semver.patch(): int": (self: Semver) => self.numberAt(2),
};

interface Ordered {
  compareTo(other: Ordered): number;
}

const comparisonsOf = (type: string): Functions => ({
  [`${type}.compareTo(${type}): int`]: (self: Ordered, other: Ordered) => BigInt(self.compareTo(other)),
  [`${type}.isGreaterThan(${type}): bool`]: (self: Ordered, other: Ordered) => self.compareTo(other) > 0,
  [`${type}.isLessThan(${type}): bool`]: (self: Ordered, other: Ordered) => self.compareTo(other) < 0,
});

function findAll(text: string, pattern: string, most = -1n): string[] {
  const matcher = patternOf(pattern).matcher(text);
  const found: string[] = [];
  let end = -1;
  while (found.length !== Number(most) && matcher.find()) {
    // Go skips an empty match that touches the one before.
    if (matcher.end() > end) found.push(matcher.group() ?? "");
    end = matcher.end();
  }
  return found;
}

function replace(text: string, old: string, fresh: string, most = -1n): string {
  const parts = old === "" ? ["", ...text, ""] : text.split(old);
  const replaced = most < 0n ? parts.length : Number(most) + 1;
  return [parts.slice(0, replaced).join(fresh), ...parts.slice(replaced)].join(old);
}

const matches = (text: string, pattern: string): boolean => patternOf(pattern).matcher(text).find();

const STRINGS: Functions = {
  "string._matches(string): bool": matches,
  "_matches(string, string): bool": matches,
  "string.find(string): string": (text: string, pattern: string) => findAll(text, pattern, 1n)[0] ?? "",
  "string.findAll(string): list<string>": findAll,
  "string.findAll(string, int): list<string>": findAll,
  "string.replace(string, string): string": replace,
  "string.replace(string, string, int): string": replace,
  "string.charAt(int): string": (text: string, index: bigint) =>
    [...text, ""][Number(index)] ?? fail(`index ${index} is out of range`),
  "string._indexOf(string, int): int": (text: string, part: string, from: bigint) =>
    from < 0n ? fail(`index ${from} is out of range`) : BigInt(text.indexOf(part, Number(from))),
  "string._lowerAscii(): string": (text: string) => text.replace(/[A-Z]+/g, (run) => run.toLowerCase()),
  "string._upperAscii(): string": (text: string) => text.replace(/[a-z]+/g, (run) => run.toUpperCase()),
  "_strings_quote(string): string": (text: string) => JSON.stringify(text),
};

const isMap = (value: unknown): value is object => value instanceof Map || value?.constructor === Object;
const entriesOf = (map: object): Map<unknown, unknown> => (map instanceof Map ? map : new Map(Object.entries(map)));
const isNumeric = (value: unknown): boolean => typeof value === "bigint" || typeof value === "number";

function same(left: unknown, right: unknown): boolean {
  if (left instanceof Quantity) return right instanceof Quantity && left.compareTo(right) === 0;
  if (left instanceof Semver) return right instanceof Semver && left.compareTo(right) === 0;
  if (Array.isArray(left))
    return Array.isArray(right) && left.length === right.length && left.every((item, at) => same(item, right[at]));
  if (isMap(left) && isMap(right)) {
    const [ours, theirs] = [entriesOf(left), entriesOf(right)];
    return ours.size === theirs.size && [...ours].every(([key, value]) => same(value, theirs.get(key)));
  }
  const [ours, theirs] = [left?.valueOf(), right?.valueOf()];
  return isNumeric(ours) && isNumeric(theirs) ? order(ours, theirs) === 0 : ours === theirs;
}

function compare(left: unknown, right: unknown): number {
  const comparable =
    typeof left === typeof right ? typeof left?.valueOf() !== "object" : [left, right].every(isNumeric);
  return comparable ? order(left, right) : fail("the list's items have no order");
}

const indexesOf = (list: List): bigint[] => list.map((_, index) => BigInt(index));
const includes = (list: List, item: unknown): boolean => list.some((other) => same(item, other));
const covers = (list: List, items: List): boolean => items.every((item) => includes(list, item));
const sorted = (list: List, keys = list): List =>
  [...list.keys()].sort((left, right) => compare(keys[left], keys[right])).map((index) => list[index]);
const flatten = (list: List, depth = 1n): List => (depth < 0n ? fail("a negative depth") : list.flat(Number(depth)));

const LISTS: Functions = {
  "list.indexOf(dyn): int": (list: List, item: unknown) => BigInt(list.findIndex((other) => same(item, other))),
  "list.lastIndexOf(dyn): int": (list: List, item: unknown) => BigInt(list.findLastIndex((other) => same(item, other))),
  "list.isSorted(): bool": (list: List) => list.every((item, at) => at === 0 || compare(list[at - 1], item) <= 0),
  "list<A>.min(): A": (list: List) => sorted(list)[0] ?? fail("an empty list has no minimum"),
  "list<A>.max(): A": (list: List) => sorted(list).at(-1) ?? fail("an empty list has no maximum"),
  "list<int>.sum(): int": (list: bigint[]) => list.reduce((sum, item) => sum + item, 0n),
  "list<double>.sum(): double": (list: number[]) => list.reduce((sum, item) => sum + item, 0),
  "list<A>.sort(): list<A>": sorted,
  "list<A>._sortBy(list): list<A>": sorted,
  "list<A>.reverse(): list<A>": (list: List) => list.toReversed(),
  "list<A>.distinct(): list<A>": (list: List) => list.filter((item, at) => !includes(list.slice(0, at), item)),
  "list<A>.slice(int, int): list<A>": (list: List, start: bigint, end: bigint) =>
    start < 0n || start > end || end > list.length
      ? fail("the slice is out of range")
      : list.slice(Number(start), Number(end)),
  "list.flatten(): list": flatten,
  "list.flatten(int): list": flatten,
  "_lists_range(int): list<int>": (count: bigint) => indexesOf(Array.from({ length: Number(count) })),
  "_sets_contains(list, list): bool": covers,
  "_sets_equivalent(list, list): bool": (left: List, right: List) => covers(left, right) && covers(right, left),
  "_sets_intersects(list, list): bool": (left: List, right: List) => left.some((item) => includes(right, item)),
};

function languageOf({ Optional }: typeof Cel): Functions {
  const has = (owner: unknown, name: string): boolean => {
    if (owner instanceof Optional) return owner.hasValue() && has(owner.value(), name);
    if (owner instanceof Device) return name in owner;
    return isMap(owner) && entriesOf(owner).get(name) !== undefined;
  };
  const optional = (list: List, index: number): unknown => Optional.of(list.at(index));
  return {
    "_has(dyn, string): bool": has,
    // `in` asks a map for the value, which every domain has, but must find only the listed ones.
    "_listed(A): A": (value: unknown) => (value instanceof Domains ? new Map(value) : value),
    "_keys(dyn): list": (range: object) => (Array.isArray(range) ? indexesOf(range) : [...entriesOf(range).keys()]),
    "_toMap(list): map": (entries: [unknown, unknown][]) => new Map(entries),
    "_notEmpty(A): A": (value: unknown) => (value === "" ? fail("an empty string is not an int") : value),
    "int(uint): int": (value: { value: bigint }) =>
      BigInt.asIntN(64, value.value) < 0n ? fail("integer overflow") : value.value,
    "OptionalNamespace.ofNonZeroValue(A): optional<A>": (_: unknown, value: unknown) =>
      Optional.of([0n, "", false, null, [], {}].some((zero) => same(zero, value)) ? undefined : value),
    "list<A>.first(): optional<A>": (list: List) => optional(list, 0),
    "list<A>.last(): optional<A>": (list: List) => optional(list, -1),
  };
}

// The limit on an expression's length already bounds its literals.
const LIMITS = { maxListElements: 10_000, maxMapEntries: 10_000 };

let environment: Cel.Environment | undefined;

/** Loads the library, which takes tens of milliseconds that a cluster without DRA should not pay. */
export function selectorEnvironment(): Cel.Environment {
  if (environment) return environment;
  const cel = load("@marcbachmann/cel-js") as typeof Cel;
  const fields = {
    driver: "string",
    attributes: "map<string, map<string, dyn>>",
    capacity: "map<string, map<string, Quantity>>",
    allowMultipleAllocations: "bool",
  };
  const made = new cel.Environment({ enableOptionalTypes: true, limits: LIMITS })
    .registerType("Quantity", { ctor: Quantity, fields: {} })
    .registerType("Semver", { ctor: Semver, fields: {} })
    .registerType("Device", { ctor: Device, fields })
    .registerVariable("device", "Device")
    .registerOperator("Quantity == Quantity", same)
    .registerOperator("Semver == Semver", same)
    .registerOperator("optional<A> == optional<A>", (left: Cel.Optional, right: Cel.Optional) =>
      same(left.orValue(undefined), right.orValue(undefined)),
    );
  const comparisons = { ...comparisonsOf("Quantity"), ...comparisonsOf("Semver") };
  const functions = { ...QUANTITIES, ...VERSIONS, ...comparisons, ...STRINGS, ...LISTS, ...languageOf(cel), ...MACROS };
  for (const [signature, handler] of Object.entries(functions))
    made.registerFunction(signature, handler as Cel.RegisteredFunctionHandler, { async: false });
  return (environment = made);
}
