// Small clusters with devices, and the claims of one pod.
//
// The allocator of Kubernetes 1.34 errs on some valid input, so `instances` keeps clear of these defects:
// - A device that a taint or a constraint turns down keeps the counters that it drew.
// - `All` under a broken constraint is an error.
// - `All` in a later alternative goes on as the first alternative after one device.
// - With consumable capacity on, a request's nth device is checked against the nth device of its slice.
// - `distinctAttribute` remembers one device for each request.
// `harderInstances` goes there too, and is judged by a full search. Neither has what the API leaves open: admin access
// to partitions, to shareable devices or before another claim, `All` of shareable devices, and one such device serving a
// request twice.
import fc from "fast-check";
import { SELECTORS } from "../reference/devices.js";
import { HOST, node, object, pod, RACK, range } from "../support/objects.js";
import { between, listOf, rarely } from "../support/property.js";

const API = "resource.k8s.io/v1";
const [GPU, NIC] = ["gpu.example.com", "nic.example.com"];
const [ROOT, NUMA] = ["resource.kubernetes.io/pcieRoot", "resource.kubernetes.io/numaNode"];
const oneOf = (...values) => fc.constantFrom(...values);
const record = (fields) => fc.record(fields, { noNullPrototype: true });
const flag = (odds) => rarely(odds, fc.constant(true));
const selectorsOf = (...names) => names.map((name) => ({ cel: { expression: SELECTORS[name][0] } }));

const CLASSES = { gpu: ["gpu"], nic: ["nic"], any: [], "roomy-gpu": ["gpu", "roomy"] };
const POLICIES = [
  undefined,
  { default: "1Gi" },
  { default: "1Gi", validValues: ["1Gi", "2Gi"] },
  { default: "2Gi", validRange: { min: "1Gi", step: "1Gi" } },
  { default: "512Mi", validRange: { min: "512Mi", max: "2Gi", step: "768Mi" } },
  { default: "2Gi", validRange: { min: "2Gi" } },
];

const taint = record({
  key: oneOf("hot", "worn"),
  value: oneOf(undefined, "very"),
  effect: oneOf("NoSchedule", "NoExecute"),
});
const toleration = oneOf(
  { operator: "Exists" },
  { operator: "Exists", effect: "NoSchedule" },
  { key: "hot", operator: "Exists" },
  { key: "worn", operator: "Equal", value: "very" },
  { key: "hot", effect: "NoExecute" },
);
const reach = record({
  kind: oneOf("node", "node", "node", "rack", "otherRacks", "field", "all", "all"),
  at: between(0, 5),
});

const devicePlan = record({
  root: oneOf("pci0", "pci0", "pci0", "pci1", "pci1", "pci1", "pci2", undefined),
  // A constraint must tell the string from the number.
  numa: oneOf({ int: 0 }, { int: 0 }, { int: 0 }, { int: 1 }, { int: 1 }, { string: "0" }),
  model: oneOf("big", "big", "small"),
  firmware: oneOf("1.9.0", "1.10.0", "1.10.0"),
  linked: fc.boolean(),
  qualified: flag(4),
  memory: oneOf("2Gi", "4Gi", "4096Mi", "8Gi"),
  lanes: flag(4),
  shareable: oneOf(true, true, false),
  policy: oneOf(...POLICIES),
  taints: rarely(7, listOf(taint, 1, 2)),
  draws: listOf(record({ set: between(0, 1), cores: between(1, 3), bank: rarely(2, between(0, 1)) }), 0, 2),
  held: rarely(5, oneOf("1Gi", "1Gi", "2Gi", "admin")),
  reach,
});

const poolPlan = record({
  reach,
  perDevice: flag(5),
  stale: flag(4),
  split: flag(3),
  cores: between(3, 6),
  devices: listOf(devicePlan, 3, 5),
});

const optionPlan = record({
  className: oneOf("gpu", "gpu", "nic", "nic", "any", "roomy-gpu"),
  selector: rarely(4, oneOf("big", "recent", "nearFirstSocket", "roomy", "exclusive")),
  count: oneOf(undefined, undefined, 1, 1, 1, 2, 2, 3, "All"),
  tolerations: rarely(2, listOf(toleration, 1, 2)),
  capacity: oneOf(
    undefined,
    undefined,
    { memory: "600Mi" },
    { memory: "1Gi" },
    { memory: "1500Mi" },
    { memory: "3Gi" },
    { lanes: "1" },
  ),
});

const claimPlan = record({
  requests: listOf(record({ options: listOf(optionPlan, 2, 3), alternatives: flag(4), admin: flag(5) }), 1, 3),
  constraints: listOf(
    record({
      distinct: fc.boolean(),
      attribute: oneOf(ROOT, ROOT, ROOT, NUMA, NUMA, NUMA, `${GPU}/firmware`, `${GPU}/linked`),
      // A bit for each name that the constraint may list. With none it binds the whole claim.
      listed: fc.oneof(fc.constant(0), between(0, 255)),
    }),
    0,
    2,
  ),
});

const plan = record({
  theme: oneOf("plain", "plain", "partitions", "shares", "shares", "everything"),
  nodes: between(1, 3),
  pools: listOf(poolPlan, 3, 4),
  claims: fc.oneof(listOf(claimPlan, 1), listOf(claimPlan, 1, 2)),
});

function reachOf({ kind, at }, nodes) {
  const [name, rack] = [`node-${at % nodes}`, `rack-${(at % nodes) % 2}`];
  const where = (term) => ({ nodeSelector: { nodeSelectorTerms: [term] } });
  return {
    node: { nodeName: name },
    rack: where({ matchExpressions: [{ key: RACK, operator: "In", values: [rack] }] }),
    otherRacks: where({ matchExpressions: [{ key: RACK, operator: "NotIn", values: ["rack-1"] }] }),
    field: where({ matchFields: [{ key: "metadata.name", operator: "In", values: [name] }] }),
    all: { allNodes: true },
  }[kind];
}

function drawOf({ set, cores, bank }) {
  const counters = { cores: { value: `${cores}` }, ...(bank !== undefined && { [`bank-${bank}`]: { value: "1" } }) };
  return { counterSet: `chip-${set}`, counters };
}

function deviceOf(plan, name, driver, rules) {
  const shareable = rules.shares && driver === NIC && plan.shareable;
  const draws =
    rules.partitions && driver === GPU ? [...new Map(plan.draws.map((draw) => [draw.set, draw])).values()] : [];
  const own = (attribute) => (plan.qualified ? `${driver}/${attribute}` : attribute);
  return {
    name,
    attributes: {
      ...(plan.root && { [ROOT]: { string: plan.root } }),
      [NUMA]: plan.numa,
      [own("model")]: { string: plan.model },
      [own("firmware")]: { version: plan.firmware },
      [own("linked")]: { bool: plan.linked },
    },
    capacity: {
      memory: { value: plan.memory, requestPolicy: shareable ? plan.policy : undefined },
      ...(plan.lanes && { lanes: { value: "2" } }),
    },
    allowMultipleAllocations: shareable || undefined,
    consumesCounters: draws.length ? draws.map(drawOf) : undefined,
    taints: rules.tame && draws.length ? undefined : plan.taints,
  };
}

/** A pool's slices, and a claim for each device of it that is held. */
function poolOf(plan, index, nodes, rules) {
  // Two drivers use each pool name, and all use the same device names.
  const [driver, name] = [index % 2 ? NIC : GPU, `pool-${index >> 1}`];
  const devices = plan.devices.map((device, at) => ({
    ...deviceOf(device, `device-${at}`, driver, rules),
    ...(plan.perDevice && reachOf(device.reach, nodes)),
  }));
  const counted = devices.some((device) => device.consumesCounters);
  const counters = { cores: { value: `${plan.cores + 3}` }, "bank-0": { value: "2" }, "bank-1": { value: "1" } };
  // In 1.34 a node judges a pool by the slices that reach it, so those must be all or none.
  const split = plan.split && !counted && !plan.perDevice;
  const groups = rules.singly
    ? devices.map((device) => [device])
    : split
      ? [devices.slice(0, 1), devices.slice(1)]
      : [devices];
  const slice = (suffix, generation, resourceSliceCount, fields) =>
    object(API, "ResourceSlice", `slice-${index}-${suffix}`, {
      spec: {
        driver,
        pool: { name, generation, resourceSliceCount },
        ...(plan.perDevice ? { perDeviceNodeSelection: true } : reachOf(plan.reach, nodes)),
        ...fields,
      },
    });
  const sharedCounters = counted ? range(2, (set) => ({ name: `chip-${set}`, counters })) : undefined;
  const slices = groups.map((group, at) => slice(at, 2, groups.length, { devices: group, sharedCounters }));
  if (plan.stale && !plan.perDevice) {
    const gone = ["device-0", "gone"].map((old) => deviceOf(plan.devices[1], old, driver, {}));
    slices.splice(index % 2 ? 0 : slices.length, 0, slice("old", 1, 1, { devices: gone }));
  }

  // Holding more than one partition could overdraw a counter, which no allocator does.
  const held = devices
    .map((device, at) => ({ device, amount: plan.devices[at].held }))
    .filter(({ amount }) => amount)
    .slice(0, counted ? 1 : undefined);
  return [...slices, ...held.map(({ device, amount }, at) => holderOf(index * 10 + at, driver, name, device, amount))];
}

function holderOf(number, driver, pool, device, amount) {
  const adminAccess = amount === "admin" || undefined;
  const share = !adminAccess &&
    device.allowMultipleAllocations && {
      shareID: `00000000-0000-4000-8000-${String(number).padStart(12, "0")}`,
      consumedCapacity: { memory: amount, ...(device.capacity.lanes && { lanes: "1" }) },
    };
  const results = [{ request: "held", driver, pool, device: device.name, adminAccess, ...share }];
  return object(API, "ResourceClaim", `holder-${number}`, {
    spec: { devices: { requests: [{ name: "held", exactly: { deviceClassName: "any", adminAccess } }] } },
    status: { allocation: { devices: { results } } },
  });
}

const mayBePartition = ({ deviceClassName }, rules) => rules.partitions && deviceClassName !== "nic";
const mayBeShared = ({ deviceClassName }, rules) => rules.shares && !deviceClassName.includes("gpu");

function optionOf({ className, selector, count, tolerations, capacity }, mayTakeAll, rules) {
  const option = { deviceClassName: className, tolerations };
  // These two ask for an attribute of the GPU driver, which no NIC has.
  if (selector && !(className === "nic" && ["big", "recent"].includes(selector)))
    option.selectors = selectorsOf(selector);
  if (rules.shares && capacity) option.capacity = { requests: capacity };
  if (rules.singly) return option;
  if (count !== "All") return { ...option, count, allocationMode: count === 1 ? "ExactCount" : undefined };
  return mayTakeAll && !mayBeShared(option, rules) ? { ...option, allocationMode: "All" } : option;
}

function requestOf({ options, alternatives, admin }, name, isLastClaim, rules) {
  if (alternatives) {
    const mayTakeAll = (at) => !rules.tame || at === 0;
    return {
      name,
      firstAvailable: options.map((plan, at) => ({ name: `choice-${at}`, ...optionOf(plan, mayTakeAll(at), rules) })),
    };
  }
  const exactly = optionOf(options[0], true, rules);
  const adminAccess = admin && isLastClaim && !mayBePartition(exactly, rules) && !mayBeShared(exactly, rules);
  return { name, exactly: { ...exactly, adminAccess: adminAccess || undefined } };
}

function claimOf(plan, name, isLastClaim, rules) {
  const requests = plan.requests.map((request, at) => requestOf(request, `request-${at}`, isLastClaim, rules));
  // Each name that a constraint may list, with the options that it then binds.
  const targets = requests.flatMap(({ name, exactly, firstAvailable = [] }) => [
    { name, options: exactly ? [exactly] : firstAvailable },
    ...firstAvailable.map((option) => ({ name: `${name}/${option.name}`, options: [option] })),
  ]);
  const isSafe = ({ options }) =>
    !rules.tame || options.every((option) => option.allocationMode !== "All" && !mayBePartition(option, rules));
  const constraints = plan.constraints.flatMap(({ distinct, attribute, listed }) => {
    const chosen = targets.filter((_, at) => listed & (1 << at));
    const bound = (chosen.length ? chosen : targets).filter(isSafe);
    if (bound.length === 0) return [];
    const names = bound.length === targets.length ? undefined : bound.map((target) => target.name);
    return [
      {
        requests: names,
        [distinct && (rules.shares || !rules.tame) ? "distinctAttribute" : "matchAttribute"]: attribute,
      },
    ];
  });
  for (const { name, options } of targets)
    if (options.length === 1 && options[0].count > 1 && mayBeShared(options[0], rules))
      constraints.push({ requests: [name], distinctAttribute: ROOT });
  return object(API, "ResourceClaim", name, { spec: { devices: { requests, constraints } } });
}

/** Kubernetes tries every order of the devices, and takes seconds to refuse a pod that asks for many. */
function withFewDevices(claims) {
  const kept = claims.map((claim) => ({ ...claim, requests: claim.requests.slice(0, claims.length > 1 ? 2 : 3) }));
  let spare = 5 - kept.flatMap((claim) => claim.requests).length;
  const limited = (request) => {
    const options = request.options.map((option) => (option.count > 1 + spare ? { ...option, count: 1 } : option));
    const used = request.alternatives ? options : options.slice(0, 1);
    spare -= Math.max(...used.map(({ count }) => (count > 1 ? count - 1 : 0)));
    return { ...request, options };
  };
  return kept.map((claim) => ({ ...claim, requests: claim.requests.map(limited) }));
}

function instanceOf({ theme, nodes, pools, claims }, tame) {
  const shares = theme === "shares" || (theme === "everything" && !tame);
  const rules = { tame, shares, partitions: theme === "partitions" || theme === "everything", singly: tame && shares };
  const names = range(claims.length, (at) => `claim-${at}`);
  const objects = [
    object("v1", "Namespace", "default", { labels: { "resource.kubernetes.io/admin-access": "true" } }),
    ...range(nodes, (at) => node(`node-${at}`, { labels: { [RACK]: `rack-${at % 2}` } })),
    ...Object.entries(CLASSES).map(([name, of]) =>
      object(API, "DeviceClass", name, { spec: { selectors: selectorsOf(...of) } }),
    ),
    ...pools.flatMap((pool, index) => poolOf(pool, index, nodes, rules)),
    ...claims.map((claim, at) => claimOf(claim, names[at], at === claims.length - 1, rules)),
  ];
  return {
    objects: JSON.parse(JSON.stringify(objects)),
    nodes: range(nodes, (at) => `node-${at}`),
    claims: names,
    consumableCapacity: shares,
  };
}

/** `{ objects, nodes, claims, consumableCapacity }`: the names of the nodes and of the pod's claims, and the gate to use. */
export const instances = plan.map((drawn) => instanceOf({ ...drawn, claims: withFewDevices(drawn.claims) }, true));
export const harderInstances = plan.map((drawn) => instanceOf(drawn, false));

/** The pod's name for a claim differs from the claim's own, so that a mix-up shows. */
export const entryOf = (claim) => `my-${claim}`;

/** A pod with the claims, held to a node if one is given. */
export const podWith = (name, claims, nodeName) =>
  pod(name, {
    wants: { cpu: 1 },
    resourceClaims: claims.map((claim) => ({ name: entryOf(claim), resourceClaimName: claim })),
    nodeSelector: nodeName && { [HOST]: nodeName },
  });
