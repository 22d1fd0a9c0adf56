// The `device` variable of a selector.
import { quantityOf, remembering, semverOf } from "./cel-values.js";
import type { Description } from "./selector.js";

type Names = Map<string, unknown>;
const NO_NAMES: Names = new Map();

/** Names by domain, where an unknown domain has none. */
export class Domains extends Map<string, Names> {
  override get(domain: string): Names {
    return super.get(domain) ?? NO_NAMES;
  }
}
// The library tells a map by its constructor, and would refuse a subclass.
Domains.prototype.constructor = Map;

function byDomain(values: Readonly<Record<string, string>>, driver: string, read: (text: string) => unknown): Domains {
  const domains = new Domains();
  for (const name in values) {
    const slash = name.indexOf("/");
    const domain = slash < 0 ? driver : name.slice(0, slash);
    if (!domains.has(domain)) domains.set(domain, new Map());
    domains.get(domain).set(name.slice(slash + 1), read(values[name]!));
  }
  return domains;
}

export const knownQuantity = remembering(quantityOf, 1024);
export const knownSemver = remembering(semverOf, 1024);

function attributeOf(typed: string): unknown {
  const text = typed.slice(typed.indexOf(":") + 1);
  if (typed.startsWith("int:")) return BigInt(text);
  if (typed.startsWith("bool:")) return text === "true";
  return typed.startsWith("version:") ? knownSemver(text) : text;
}

/** Its maps are built on first use, as most classes ask only for the driver. */
export class Device {
  readonly driver: string;
  readonly allowMultipleAllocations: boolean;
  readonly #description: Description;
  #attributes?: Domains;
  #capacity?: Domains;

  constructor(description: Description) {
    this.driver = description.driver;
    this.allowMultipleAllocations = description.allowMultipleAllocations;
    this.#description = description;
  }

  get attributes(): Domains {
    return (this.#attributes ??= byDomain(this.#description.attributes, this.driver, attributeOf));
  }

  get capacity(): Domains {
    return (this.#capacity ??= byDomain(this.#description.capacity, this.driver, knownQuantity));
  }
}

const variables = new WeakMap<Description, { device: Device }>();

export function variablesOf(description: Description): { device: Device } {
  let known = variables.get(description);
  if (!known) variables.set(description, (known = { device: new Device(description) }));
  return known;
}
