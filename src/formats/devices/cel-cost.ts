// An upper bound on a selector's work, found without running it: the library cannot be stopped midway.
import type { ASTNode } from "@marcbachmann/cel-js";
import { isNamespaced, PATTERN_FUNCTIONS, SELF, variablesIn } from "./cel-rewrite.js";
import { fail } from "./cel-values.js";

const MAX_STEPS = 1_000_000;
const CHARACTERS_PER_STEP = 8;
/** A round of a loop may swallow an error, which is dear to make. */
const STEPS_PER_ROUND = 10;
const MAX_REPEAT = 1000;

/** How large a value can be: its characters or entries, and the largest of its keys and items. */
interface Size {
  readonly length: number;
  readonly key?: Size;
  readonly item?: Size;
}
type Scope = ReadonlyMap<string, Size>;

const SCALAR: Size = { length: 1 };
// The API's limits: 32 attributes and capacities on a device, and 64 characters in a name or a value.
const TEXT: Size = { length: 64 };
const DOMAINS: Size = { length: 32, key: TEXT, item: { length: 32, key: TEXT, item: TEXT } };
const DEVICE: Size = { length: 4, key: TEXT, item: { ...DOMAINS, length: TEXT.length } };

const words = (text: string): Set<string> => new Set(text.split(/\s+/));
const LOOPS = words("all exists exists_one existsOne map filter sortBy transformList transformMap");
const GIVE_SCALARS = words(`size bool int uint double type timestamp contains startsWith endsWith indexOf lastIndexOf
  isSorted sum hasValue none charAt quantity isQuantity sign isInteger asInteger asApproximateFloat add sub compareTo
  isGreaterThan isLessThan semver isSemver major minor patch`);
const GIVE_NO_MORE = words("dyn of ofNonZeroValue value or orValue lowerAscii upperAscii trim substring reverse slice");
const GIVE_AN_ITEM = words("min max first last");
const CALENDAR = /^get(FullYear|Month|Date|DayOf(Week|Month|Year)|Hours|Minutes|Seconds|Milliseconds)$/;

function larger(left: Size | undefined, right: Size | undefined): Size | undefined {
  if (!left || !right || left === right) return left ?? right;
  const length = Math.max(left.length, right.length);
  return { length, key: larger(left.key, right.key), item: larger(left.item, right.item) };
}

const largest = (sizes: readonly Size[]): Size => sizes.reduce((left, right) => larger(left, right)!, SCALAR);

/** The steps that it takes to read all of a value. */
function weightOf({ length, key, item }: Size): number {
  return 1 + length * (item ? weightOf(item) + (key ? weightOf(key) : 0) : 1 / CHARACTERS_PER_STEP);
}

/** The instructions that a pattern compiles to. Counted repeats are unrolled, up to RE2's limit. */
function programLength(pattern: ASTNode | undefined, { length }: Size): number {
  if (pattern?.op !== "value" || typeof pattern.args !== "string") return length * MAX_REPEAT;
  let [afterGroups, afterOthers] = [1, 0];
  for (const [, group, least, most] of pattern.args.matchAll(/(\)|\\E)?\{(\d+),?(\d*)\}/g)) {
    const repeats = Math.min(MAX_REPEAT, Math.max(1, Number(least), Number(most)));
    if (group) afterGroups = Math.min(MAX_REPEAT, afterGroups * repeats);
    else afterOthers += repeats;
  }
  return (length + afterOthers) * afterGroups;
}

class Meter {
  #steps = 0;
  /** How often the loops around the current node run it. */
  #rounds = 1;

  #charge(steps: number): void {
    this.#steps += steps * this.#rounds;
    if (!(this.#steps <= MAX_STEPS)) fail("it could take more than a million steps");
  }

  #read(...sizes: Size[]): void {
    for (const size of sizes) this.#charge(weightOf(size));
  }

  /** Charges for making a value as well, so that no size is ever beyond the limit. */
  #made(size: Size): Size {
    this.#read(size);
    return size;
  }

  measure(node: ASTNode, scope: Scope): Size {
    const of = (child: ASTNode): Size => this.measure(child, scope);
    this.#charge(1);
    switch (node.op) {
      case "value":
        return typeof node.args === "string" || node.args instanceof Uint8Array ? { length: node.args.length } : SCALAR;
      case "id":
        // The rewritten form declares this variable, with a value that has not been measured.
        if (node.args === SELF) fail(`the name ${SELF} is reserved`);
        return scope.get(node.args) ?? SCALAR;
      case ".":
      case ".?": {
        const owner = of(node.args[0]);
        if (owner === DEVICE) return ["attributes", "capacity"].includes(node.args[1]) ? DOMAINS : TEXT;
        return owner.item ?? SCALAR;
      }
      case "[]":
      case "[?]":
        this.#read(of(node.args[1]));
        return of(node.args[0]).item ?? SCALAR;
      case "list":
        return { length: node.args.length, item: largest(node.args.map(of)) };
      case "map": {
        const [key, item] = [0, 1].map((side) => largest(node.args.map((entry) => of(entry[side]!))));
        return this.#made({ length: node.args.length, key, item });
      }
      case "!_":
      case "-_":
        of(node.args);
        return SCALAR;
      case "?:":
        return largest(node.args.map(of));
      case "call":
        return this.#call(node.args[0], node.args[1], scope);
      case "rcall":
        return this.#method(...node.args, scope);
      default: {
        const [left, right] = [of(node.args[0]), of(node.args[1])];
        if (node.op === "+") return this.#made({ ...largest([left, right]), length: left.length + right.length });
        this.#charge(node.op !== "in" ? Math.min(weightOf(left), weightOf(right)) : right.length * weightOf(left));
        return SCALAR;
      }
    }
  }

  #method(name: string, receiver: ASTNode, args: readonly ASTNode[], scope: Scope): Size {
    if (isNamespaced(receiver, name)) return this.#call(`${receiver.args as string}.${name}`, args, scope);
    if (LOOPS.has(name)) return this.#loop(name, this.measure(receiver, scope), args, scope);
    const [variable = ""] = variablesIn(name, args);
    if (name === "bind" && args.length === 3) return this.#bound(variable, args[1]!, args[2]!, scope);
    if (/^opt(Flat)?Map$/.test(name) && args.length === 2) return this.#bound(variable, receiver, args[1]!, scope);
    return this.#call(name, [receiver, ...args], scope);
  }

  #bound(variable: string, value: ASTNode, body: ASTNode, scope: Scope): Size {
    return this.measure(body, new Map(scope).set(variable, this.measure(value, scope)));
  }

  #loop(name: string, range: Size, args: readonly ASTNode[], scope: Scope): Size {
    const variables = variablesIn(name, args);
    const [key = SCALAR, item = SCALAR] = [range.key, range.item];
    // A size does not tell a map from a list that a condition may have put in its place.
    const element = range === DOMAINS ? key : largest([key, item]);
    const inner = new Map(scope);
    variables.forEach((variable, at) => inner.set(variable, variables.length === 1 ? element : at === 0 ? key : item));

    const outer = this.#rounds;
    this.#rounds *= Math.max(1, range.length);
    this.#charge(STEPS_PER_ROUND);
    const result =
      args
        .slice(variables.length)
        .map((body) => this.measure(body, inner))
        .at(-1) ?? SCALAR;
    if (name === "sortBy") this.#charge(weightOf(result) * Math.log2(2 + range.length));
    this.#rounds = outer;

    if (name === "filter" || name === "sortBy") return { length: range.length, item: element };
    if (name === "transformMap") return { length: range.length, key, item: result };
    return name === "map" || name === "transformList" ? { length: range.length, item: result } : SCALAR;
  }

  /** A method's receiver is its first argument. Only functions with a known cost may be called. */
  #call(name: string, args: readonly ASTNode[], scope: Scope): Size {
    const sizes = args.map((arg) => this.measure(arg, scope));
    const [self = SCALAR, second = SCALAR, third = SCALAR] = sizes;
    if (name === "has") return SCALAR;
    if (name === "size") this.#charge(self.length);
    else this.#read(...sizes);

    if (GIVE_SCALARS.has(name)) return name === "charAt" ? { length: 2 } : SCALAR;
    if (GIVE_NO_MORE.has(name)) return largest(sizes);
    if (GIVE_AN_ITEM.has(name) || name === "sort") {
      this.#charge(weightOf(self) * Math.log2(2 + self.length));
      return name === "sort" ? self : (self.item ?? SCALAR);
    }
    if (PATTERN_FUNCTIONS.has(name)) {
      const searches = name === "findAll" ? 1 + self.length : 1;
      this.#charge(programLength(args[1], second) * (1 + (searches * self.length) / CHARACTERS_PER_STEP));
      return name === "findAll" ? { length: searches, item: self } : name === "find" ? self : SCALAR;
    }
    if (CALENDAR.test(name)) {
      // Looking up a time zone is slow.
      this.#charge(1000);
      return SCALAR;
    }
    switch (name) {
      case "duration":
        // The library reads one with a pattern that backtracks.
        this.#charge(self.length ** 3 / CHARACTERS_PER_STEP);
        return SCALAR;
      case "string":
        return { length: Math.max(32, self.length) };
      case "bytes":
      case "strings.quote":
        return this.#made({ length: 2 + 6 * self.length });
      case "split":
        return this.#made({ length: 1 + self.length, item: self });
      case "join":
        return this.#made({ length: self.length * ((self.item?.length ?? 0) + second.length) });
      case "replace":
        return this.#made({ length: self.length + (1 + self.length) * third.length });
      case "flatten":
        return this.#made(flattened(self));
      case "lists.range": {
        const count = args[0]?.op === "value" ? Number(args[0].args) : Infinity;
        return this.#made({ length: count, item: SCALAR });
      }
      case "distinct":
        this.#charge(self.length * weightOf(self));
        return self;
      case "sets.contains":
      case "sets.equivalent":
      case "sets.intersects":
        this.#charge(second.length * weightOf(self));
        return SCALAR;
      default:
        return fail(`the function ${name} is not supported`);
    }
  }
}

/** Holds for any depth of flattening. */
function flattened(list: Size): Size {
  if (!list.item?.item) return list;
  const inner = flattened(list.item);
  return { length: list.length * Math.max(1, inner.length), item: larger(list.item, inner.item) };
}

/** Throws if the selector could be too slow on some valid device, or calls a function of unknown cost. */
export function checkCost(selector: ASTNode): void {
  new Meter().measure(selector, new Map([["device", DEVICE]]));
}
