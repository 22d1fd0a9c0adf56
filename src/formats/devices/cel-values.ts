// Quantities and versions as a selector sees them. Both are exact, as a selector may test them for equality.

const QUANTITY = /^([+-]?)(\d*)(?:\.(\d*))?(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?\d+))?$/;
const DECIMAL_POWERS: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };
const BINARY_SUFFIXES = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const MAX_TEXT_LENGTH = 256;
const MAX_POWER = 512;
const MAX_INT = 2n ** 63n - 1n;
export const NANOS_PER_UNIT = 10n ** 9n;

export const order = <T>(left: T, right: T): number => (left < right ? -1 : left > right ? 1 : 0);

export class Quantity {
  readonly #nanos: bigint;
  /** Kubernetes goes by the spelling: `1000m` and `1.5Gi` are not integers to it. */
  readonly #speltWhole: boolean;

  constructor(nanos: bigint, speltWhole: boolean) {
    this.#nanos = nanos;
    this.#speltWhole = speltWhole;
  }

  static parse(text: string): Quantity | undefined {
    const match = text !== "" && text.length <= MAX_TEXT_LENGTH ? QUANTITY.exec(text) : null;
    if (!match) return undefined;
    const [, sign, padded = "", fraction = "", suffix = "", exponent = "0"] = match;
    const whole = padded.replace(/^0+/, "") || "0";
    const binaryPower = Math.max(0, BINARY_SUFFIXES.indexOf(suffix));
    const power = (DECIMAL_POWERS[suffix] ?? Number(exponent)) - fraction.length;
    if (power > MAX_POWER) return undefined;

    const scale = 10n ** BigInt(Math.min(Math.abs(power + 9), MAX_POWER));
    const digits = BigInt(whole + fraction) << BigInt(10 * binaryPower);
    let nanos = power >= -9 ? digits * scale : (digits + scale - 1n) / scale;
    if (binaryPower > 0 && nanos > MAX_INT * NANOS_PER_UNIT) nanos = MAX_INT * NANOS_PER_UNIT;
    const mostDigits = binaryPower > 0 ? 14 - 3 * binaryPower : 18;
    return new Quantity(sign === "-" ? -nanos : nanos, power >= 0 && (whole + fraction).length <= mostDigits);
  }

  compareTo(other: Quantity): number {
    return order(this.#nanos, other.#nanos);
  }

  plus(other: Quantity | bigint, sign: bigint): Quantity {
    const term = typeof other === "bigint" ? new Quantity(other * NANOS_PER_UNIT, true) : other;
    return new Quantity(this.#nanos + sign * term.#nanos, this.#speltWhole && term.#speltWhole);
  }

  toInteger(): bigint | undefined {
    const units = this.#nanos / NANOS_PER_UNIT;
    return this.#speltWhole && BigInt.asIntN(64, units) === units ? units : undefined;
  }

  toFloat(): number {
    return Number(`${this.#nanos}e-9`);
  }
}

const NUMBER = /^(?:0|[1-9]\d*)$/;
const VERSION = /^(\d+)\.(\d+)\.(\d+)(?:-([\w.-]+))?(?:\+([\w.-]+))?$/;
const isDigits = (text: string): boolean => /^\d+$/.test(text);
const isNumber = (text: string): boolean => NUMBER.test(text) && BigInt(text) < 2n ** 64n;

export class Semver {
  readonly #numbers: readonly bigint[];
  readonly #prerelease: readonly (string | bigint)[];

  constructor(numbers: readonly bigint[], prerelease: readonly (string | bigint)[]) {
    this.#numbers = numbers;
    this.#prerelease = prerelease;
  }

  /** `lenient` allows a leading `v`, leading zeros and missing numbers. */
  static parse(text: string, lenient = false): Semver | undefined {
    if (text.length > MAX_TEXT_LENGTH || text.includes("_")) return undefined;
    const match = VERSION.exec(lenient ? normalized(text) : text);
    if (!match) return undefined;
    const numbers = match.slice(1, 4);
    const prerelease = match[4]?.split(".") ?? [];
    if ([...prerelease, ...(match[5]?.split(".") ?? [])].includes("")) return undefined;
    if (![...numbers, ...prerelease.filter(isDigits)].every(isNumber)) return undefined;
    return new Semver(
      numbers.map(BigInt),
      prerelease.map((part) => (isDigits(part) ? BigInt(part) : part)),
    );
  }

  /** The major number is at 0. */
  numberAt(index: number): bigint {
    return this.#numbers[index]!;
  }

  compareTo(other: Semver): number {
    for (let index = 0; index < 3; index++) {
      const result = order(this.numberAt(index), other.numberAt(index));
      if (result !== 0) return result;
    }
    const [ours, theirs] = [this.#prerelease, other.#prerelease];
    // A release comes after its prereleases.
    if (ours.length === 0 || theirs.length === 0) return order(theirs.length, ours.length);
    for (let index = 0; index < Math.min(ours.length, theirs.length); index++) {
      // Numbers come before words, as "bigint" does before "string".
      const result = order(typeof ours[index], typeof theirs[index]) || order(ours[index], theirs[index]);
      if (result !== 0) return result;
    }
    return order(ours.length, theirs.length);
  }
}

function normalized(text: string): string {
  const [major = "", minor = "0", patch = "0", ...rest] = text.replace(/^v/, "").split(".");
  return [...[major, minor, patch].map((part) => part.replace(/^0+(?=\d)/, "")), ...rest].join(".");
}

export function fail(cause: string): never {
  throw new Error(cause);
}

export const quantityOf = (text: string): Quantity =>
  Quantity.parse(text) ?? fail(`${JSON.stringify(text)} is not a quantity`);
export const semverOf = (text: string, lenient = false): Semver =>
  Semver.parse(text, lenient) ?? fail(`${JSON.stringify(text)} is not a semantic version`);

/** Remembers recent results, as a selector parses the same literal for every device. */
export function remembering<T>(make: (text: string) => T, mostEntries: number): (text: string) => T {
  const made = new Map<string, T>();
  return (text) => {
    let value = made.get(text);
    if (value === undefined) {
      if (made.size >= mostEntries) made.clear();
      made.set(text, (value = make(text)));
    }
    return value;
  };
}
