/** Whole amounts by resource name: thousandths of a core for `cpu`, and units (bytes, devices) for the rest. */
export type Amounts = ReadonlyMap<string, number>;

export const CPU = "cpu";
export const MEMORY = "memory";
export const GPU = "nvidia.com/gpu";
export const POD_SLOTS = "pods";

/** The largest amount that is held exactly: 8 PiB. A node that has more counts as having this much. */
export const MAX_AMOUNT = Number.MAX_SAFE_INTEGER;
/** What every larger quantity reads as. No node holds it, so such a request waits instead of wrapping round. */
export const SATURATED = 2 ** 53;

const QUANTITY = /^([+-]?)(\d*)(?:\.(\d*))?(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?\d+))?$/;
const MAX_QUANTITY_LENGTH = 128;
const DECIMAL_POWERS: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };
const BINARY_SUFFIXES = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

export function isHugePages(resource: string): boolean {
  return resource.startsWith("hugepages-");
}

export function isMemoryType(resource: string): boolean {
  return resource === MEMORY || isHugePages(resource);
}

/** Extended resources, the only ones that a device plugin can serve, have a domain in their name. */
export function isExtended(resource: string): boolean {
  return resource.includes("/");
}

/** Reads a Kubernetes quantity in the resource's unit, rounding up. Returns undefined if the text is not one. */
export function parseQuantity(text: string, resource: string): number | undefined {
  const match = text.length <= MAX_QUANTITY_LENGTH ? QUANTITY.exec(text) : null;
  if (!match) return undefined;
  const [, sign, whole = "", fraction = "", suffix = "", exponent = "0"] = match;
  if (whole + fraction === "") return undefined;

  const binaryPower = Math.max(0, BINARY_SUFFIXES.indexOf(suffix));
  const power = (DECIMAL_POWERS[suffix] ?? Number(exponent)) - fraction.length + (resource === CPU ? 3 : 0);
  // Beyond this the answer no longer changes, and an exponent of a billion must not be worked out.
  const scale = 10n ** BigInt(Math.min(Math.abs(power), 2 * MAX_QUANTITY_LENGTH));
  const digits = BigInt(whole + fraction) << BigInt(10 * binaryPower);
  const exact = power >= 0 ? digits * scale : (digits + scale - 1n) / scale;
  const amount = Math.min(Number(exact), SATURATED);
  return sign === "-" && amount > 0 ? -amount : amount;
}

/** The shortest exact spelling, as kubectl would show it. */
export function formatQuantity(amount: number, resource: string): string {
  if (resource === CPU) return amount % 1000 === 0 ? String(amount / 1000) : `${amount}m`;
  if (!isMemoryType(resource) && resource !== "ephemeral-storage")
    return String(Number.isInteger(amount) ? amount : Number(amount.toFixed(3)));
  let power = 0;
  while (amount !== 0 && amount % 1024 ** (power + 1) === 0) power++;
  return `${amount / 1024 ** power}${BINARY_SUFFIXES[power]}`;
}

export function addTo(total: Map<string, number>, amounts: Amounts): void {
  for (const [resource, amount] of amounts)
    total.set(resource, Math.min((total.get(resource) ?? 0) + amount, SATURATED));
}

export function raiseTo(total: Map<string, number>, amounts: Amounts): void {
  for (const [resource, amount] of amounts) total.set(resource, Math.max(total.get(resource) ?? 0, amount));
}
