// ResourceSlices, which publish devices, and the rules that taint them. The beta versions are read too.
import { CPU, MEMORY, SATURATED } from "../../model/quantity.js";
import type { NodeTerm } from "../../model/shape.js";
import { readNodeSelector, termForNode } from "../core/node-rules.js";
import type { Field } from "../field.js";
import type { Kind } from "../kind.js";
import type { Description } from "./selector.js";

export const DRA_GROUP = "resource.k8s.io";

/** The API server's limit, which the bound on a selector's cost relies on. */
const MAX_NAMES = 32;

export interface DeviceTaint {
  readonly key: string;
  readonly value: string;
  readonly effect: string;
}

/** Amounts are in thousandths. */
export interface Capacity {
  readonly value: number;
  readonly default: number | undefined;
  readonly validValues: readonly number[];
  readonly range:
    { readonly min: number; readonly max: number | undefined; readonly step: number | undefined } | undefined;
}

export interface PublishedDevice {
  readonly name: string;
  readonly description: Description;
  /** By the name as it is written. */
  readonly capacity: ReadonlyMap<string, Capacity>;
  readonly taints: readonly DeviceTaint[];
  /** By `set/counter`, in thousandths. */
  readonly counters: ReadonlyMap<string, number>;
  /** The nodes that reach it match one of these. Undefined for all nodes. */
  readonly reach: readonly NodeTerm[] | undefined;
  /** An allocation of it holds only on the node that it was made for. */
  readonly bindsToNode: boolean;
  /** What a scheduler waits for before it binds. An allocation repeats them. */
  readonly conditions:
    { readonly bindingConditions: string[]; readonly bindingFailureConditions: string[] } | undefined;
}

export interface ResourceSlice {
  readonly name: string;
  readonly driver: string;
  readonly pool: string;
  readonly generation: number;
  readonly sliceCount: number;
  readonly nodeName: string | undefined;
  readonly devices: readonly PublishedDevice[];
  /** By `set/counter`, in thousandths. */
  readonly counters: ReadonlyMap<string, number>;
}

export const resourceSliceKind: Kind<ResourceSlice> = {
  group: DRA_GROUP,
  name: "ResourceSlice",
  namespaced: false,
  optional: true,
  read(object, { name }) {
    const spec = object.get("spec");
    const [driver, pool] = [spec.get("driver").name(), spec.get("pool")];
    const reach = spec.get("perDeviceNodeSelection").flag() ? undefined : { terms: readReach(spec) };
    return {
      name,
      driver,
      pool: pool.get("name").name(),
      generation: pool.get("generation").optionalInteger(0, Number.MAX_SAFE_INTEGER) ?? 0,
      sliceCount: pool.get("resourceSliceCount").optionalInteger() ?? 0,
      nodeName: spec.get("nodeName").optionalName(),
      devices: spec
        .get("devices")
        .items()
        .map((device) => readDevice(device, driver, reach)),
      counters: readCounters(spec.get("sharedCounters"), "name"),
    };
  },
};

export interface DeviceTaintRule {
  /** Undefined selects no device, and a field that is left out any. */
  readonly selector: Partial<Record<"driver" | "pool" | "device", string | undefined>> | undefined;
  readonly taint: DeviceTaint;
}

export const deviceTaintRuleKind: Kind<DeviceTaintRule> = {
  group: DRA_GROUP,
  name: "DeviceTaintRule",
  namespaced: false,
  optional: true,
  read(object) {
    const selector = object.get("spec").get("deviceSelector");
    const [driver, pool, device] = ["driver", "pool", "device"].map((key) => selector.get(key).optionalName());
    return {
      selector: selector.present ? { driver, pool, device } : undefined,
      taint: readTaint(object.get("spec").get("taint")),
    };
  },
};

function readReach(holder: Field): readonly NodeTerm[] | undefined {
  const nodeName = holder.get("nodeName").optionalName();
  if (nodeName !== undefined) return [termForNode(nodeName)];
  const terms = readNodeSelector(holder.get("nodeSelector"));
  if (!terms && !holder.get("allNodes").flag()) holder.fail("one of nodeName, nodeSelector and allNodes is needed");
  return terms;
}

function readDevice(item: Field, driver: string, reach?: { terms: PublishedDevice["reach"] }): PublishedDevice {
  const device = item.get("basic").present ? item.get("basic") : item;
  const named = ["attributes", "capacity"].flatMap((key) => Object.keys(device.get(key).mapping()));
  if (named.length > MAX_NAMES) device.fail(`more than the limit of ${MAX_NAMES} attributes and capacities`);
  const entries = <T>(key: string, read: (field: Field) => T): [string, T][] =>
    Object.keys(device.get(key).mapping()).map((name) => [name, read(device.get(key).get(name))]);
  const qualified = (pairs: [string, string][]): Record<string, string> =>
    Object.fromEntries(pairs.map(([name, value]) => [qualify(name, driver), value]));
  return {
    name: item.get("name").name(),
    capacity: new Map(entries("capacity", readCapacity)),
    description: interned({
      driver,
      attributes: qualified(entries("attributes", readAttribute).filter(([, value]) => value !== "")),
      capacity: qualified(entries("capacity", (field) => field.get("value").name())),
      allowMultipleAllocations: device.get("allowMultipleAllocations").flag(),
    }),
    taints: device.get("taints").items().map(readTaint),
    counters: readCounters(device.get("consumesCounters"), "counterSet"),
    reach: reach ? reach.terms : readReach(device),
    bindsToNode: device.get("bindsToNode").flag(),
    conditions: device.get("bindingConditions").present
      ? {
          bindingConditions: device.get("bindingConditions").texts(),
          bindingFailureConditions: device.get("bindingFailureConditions").texts(),
        }
      : undefined,
  };
}

export function qualify(name: string, driver: string): string {
  return name.includes("/") ? name : `${driver}/${name}`;
}

/** Lists of values are behind a feature gate, and read as no value. */
function readAttribute(field: Field): string {
  if (field.get("bool").present) return `bool:${field.get("bool").flag()}`;
  const int = field.get("int");
  if (int.present) return /^-?\d+$/.test(int.name()) ? `int:${BigInt(int.name())}` : int.expected("a whole number");
  const type = ["string", "version"].find((key) => field.get(key).present);
  if (type) return `${type}:${field.get(type).optionalText()}`;
  const isList = ["ints", "bools", "strings", "versions"].some((key) => field.get(key).present);
  return isList ? "" : field.expected("one of int, bool, string and version");
}

function readCapacity(field: Field): Capacity {
  const policy = field.get("requestPolicy");
  const range = policy.get("validRange");
  const optional = (amount: Field): number | undefined => (amount.present ? thousandthsOf(amount) : undefined);
  return {
    value: thousandthsOf(field.get("value")),
    default: optional(policy.get("default")),
    validValues: policy.get("validValues").items().map(thousandthsOf),
    range: range.present
      ? { min: optional(range.get("min")) ?? 0, max: optional(range.get("max")), step: optional(range.get("step")) }
      : undefined,
  };
}

export function thousandthsOf(field: Field): number {
  const amount = field.quantity(CPU);
  return amount < SATURATED ? amount : 1000 * field.quantity(MEMORY);
}

function readCounters(sets: Field, nameKey: string): Map<string, number> {
  const counters = new Map<string, number>();
  for (const set of sets.items()) {
    for (const name of Object.keys(set.get("counters").mapping()))
      counters.set(`${set.get(nameKey).name()}/${name}`, thousandthsOf(set.get("counters").get(name).get("value")));
  }
  return counters;
}

function readTaint(taint: Field): DeviceTaint {
  const [key, effect] = [taint.get("key").name(), taint.get("effect").name()];
  return { key, effect, value: taint.get("value").optionalText() ?? "" };
}

const MAX_REMEMBERED = 10_000;
const descriptions = new Map<string, Description>();

/** A selector runs once for each description, so like devices share one. */
function interned(description: Description): Description {
  const text = JSON.stringify(description);
  if (descriptions.size >= MAX_REMEMBERED) descriptions.clear();
  if (!descriptions.has(text)) descriptions.set(text, description);
  return descriptions.get(text) ?? description;
}
