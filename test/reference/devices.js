// The rules of DRA, stated plainly and sharing no code with the product: a check of given devices, and a full search.

const GPU = "gpu.example.com";
const NIC = "nic.example.com";
const own = (name) => `device.attributes['${GPU}'].?${name}`;

/** The selectors that the reference understands, each with its meaning. */
export const SELECTORS = {
  gpu: [`device.driver == '${GPU}'`, ({ driver }) => driver === GPU],
  nic: [`device.driver == '${NIC}'`, ({ driver }) => driver === NIC],
  big: [`${own("model")}.orValue('') == 'big'`, (device) => attributeOf(device, `${GPU}/model`)?.string === "big"],
  recent: [
    `${own("firmware")}.orValue(semver('0.0.0')).isGreaterThan(semver('1.9.0'))`,
    (device) => attributeOf(device, `${GPU}/firmware`)?.version === "1.10.0",
  ],
  nearFirstSocket: [
    "cel.bind(standard, device.attributes['resource.kubernetes.io'], has(standard.numaNode) && standard.numaNode == 0)",
    (device) => attributeOf(device, "resource.kubernetes.io/numaNode")?.int === 0,
  ],
  roomy: [
    "device.capacity[device.driver].memory.compareTo(quantity('4Gi')) >= 0",
    ({ capacity }) => amountOf(capacity.memory.value) >= 2 ** 32,
  ],
  exclusive: ["!device.allowMultipleAllocations", (device) => !device.allowMultipleAllocations],
};
const MEANINGS = new Map(Object.values(SELECTORS));

function selectsByVocabulary(expression, device) {
  if (!MEANINGS.has(expression)) throw new Error(`the reference does not know the selector ${expression}`);
  return MEANINGS.get(expression)(device);
}

const MAX_DEVICES_PER_CLAIM = 32;
const UNITS = { "": 1, m: 1e-3, k: 1e3, M: 1e6, G: 1e9, T: 1e12, Ki: 2 ** 10, Mi: 2 ** 20, Gi: 2 ** 30, Ti: 2 ** 40 };

function amountOf(quantity) {
  const [, number, unit] = /^([\d.]+)(\D*)$/.exec(quantity);
  return Number(number) * UNITS[unit];
}

function attributeOf({ driver, attributes = {} }, name) {
  return attributes[name] ?? (name.startsWith(`${driver}/`) ? attributes[name.slice(driver.length + 1)] : undefined);
}

const idOf = ({ driver, pool, device }) => `${driver}/${pool}/${device}`;
const keyOf = ({ metadata }, name = metadata.name) => `${metadata.namespace ?? "default"}/${name}`;
const sum = (amounts) => amounts.reduce((total, amount) => total + amount, 0);

function meets(value, { operator, values }) {
  if (operator === "In" || operator === "NotIn") return values.includes(value) === (operator === "In");
  if (operator === "Gt") return Number(value) > Number(values[0]);
  if (operator === "Lt") return Number(value) < Number(values[0]);
  return (value !== undefined) === (operator === "Exists");
}

function reaches({ nodeName, nodeSelector, allNodes }, { metadata }) {
  if (!nodeSelector) return allNodes === true || nodeName === metadata.name;
  return nodeSelector.nodeSelectorTerms.some(
    ({ matchExpressions = [], matchFields = [] }) =>
      matchExpressions.every((rule) => meets(metadata.labels?.[rule.key], rule)) &&
      matchFields.every((rule) => meets(metadata.name, rule)),
  );
}

function tolerates({ tolerations = [] }, taint) {
  if (taint.effect !== "NoSchedule" && taint.effect !== "NoExecute") return true;
  return tolerations.some(
    ({ key, operator, value = "", effect }) =>
      (!effect || effect === taint.effect) &&
      (!key || key === taint.key) &&
      (operator === "Exists" || value === (taint.value ?? "")),
  );
}

/** What a request uses of one capacity of a shareable device. Infinity if the policy allows no such amount. */
function chargeOf(requested, { value, requestPolicy: policy = {} }) {
  if (requested === undefined) return amountOf(policy.default ?? value);
  const amount = amountOf(requested);
  if (policy.validValues) return Math.min(...policy.validValues.map(amountOf).filter((valid) => valid >= amount));
  if (!policy.validRange) return amount;
  const { min, max, step } = policy.validRange;
  const above = Math.max(0, amount - amountOf(min));
  const rounded = amountOf(min) + (step ? Math.ceil(above / amountOf(step)) * amountOf(step) : above);
  return max !== undefined && rounded > amountOf(max) ? Infinity : rounded;
}

/** The ways to serve a request, each under the name that its devices are listed by. */
const optionsOf = ({ name, exactly, firstAvailable }) =>
  exactly ? [{ ...exactly, name }] : firstAvailable.map((option) => ({ ...option, name: `${name}/${option.name}` }));

class Cluster {
  devices = new Map();
  counterSets = new Map();

  constructor(objects, selects) {
    this.objects = objects;
    this.selects = selects;
    const slices = this.all("ResourceSlice").map(({ spec }) => spec);
    for (const slice of slices) {
      const [driver, pool] = [slice.driver, slice.pool.name];
      const ofPool = slices.filter((other) => other.driver === driver && other.pool.name === pool);
      if (ofPool.some((other) => other.pool.generation > slice.pool.generation)) continue;
      for (const { name, counters } of slice.sharedCounters ?? [])
        this.counterSets.set(`${driver}/${pool}/${name}`, counters);
      for (const device of slice.devices ?? []) {
        const id = idOf({ driver, pool, device: device.name });
        this.devices.set(id, { ...device, id, driver, pool, reach: slice.perDeviceNodeSelection ? device : slice });
      }
    }
    this.held = this.all("ResourceClaim")
      .flatMap(({ status }) => status?.allocation?.devices.results ?? [])
      .filter((result) => !result.adminAccess && this.devices.has(idOf(result)));
  }

  all(kind) {
    return this.objects.filter((object) => object.kind === kind);
  }

  get(kind, name) {
    const found = this.all(kind).find((object) => keyOf(object) === (name.includes("/") ? name : `default/${name}`));
    if (!found) throw new Error(`no ${kind} ${name}`);
    return found;
  }

  /** A pod's claims. Pods that share one get the same `key`. */
  claimsOf(pod) {
    return (pod.spec.resourceClaims ?? []).map(({ name: entry, resourceClaimName, resourceClaimTemplateName }) => {
      const made = pod.status?.resourceClaimStatuses?.find(({ name }) => name === entry)?.resourceClaimName;
      if (resourceClaimName ?? made) {
        const claim = this.get("ResourceClaim", keyOf(pod, resourceClaimName ?? made));
        return { ...claim.spec.devices, entry, key: keyOf(claim), allocation: claim.status?.allocation };
      }
      const template = this.get("ResourceClaimTemplate", keyOf(pod, resourceClaimTemplateName));
      return { ...template.spec.spec.devices, entry, key: `${keyOf(pod)}/${entry}` };
    });
  }

  /** The devices that the node reaches and the request selects, whether free or not. */
  matching(option, node) {
    const selectors = [this.get("DeviceClass", option.deviceClassName).spec, option].flatMap(
      (of) => of.selectors ?? [],
    );
    const isLargeEnough = (device) =>
      Object.entries(option.capacity?.requests ?? {}).every(
        ([name, amount]) => device.capacity?.[name] && amountOf(device.capacity[name].value) >= amountOf(amount),
      );
    return [...this.devices.values()].filter(
      (device) =>
        reaches(device.reach, node) &&
        selectors.every(({ cel }) => this.selects(cel.expression, device)) &&
        isLargeEnough(device),
    );
  }

  /** What is wrong with some uses, each `{ claim, option, device }`, together. No further use can put it right. */
  *conflicts(uses) {
    for (const { option, device } of uses)
      if (!(device.taints ?? []).every((taint) => tolerates(option, taint)))
        yield `${option.name} does not tolerate ${device.id}`;
    for (const claim of new Set(uses.map((use) => use.claim)))
      yield* conflictsInClaim(
        claim,
        uses.filter((use) => use.claim === claim),
      );

    const taking = uses.filter(({ option }) => !option.adminAccess);
    const taken = new Set(taking.map(({ device }) => device));
    for (const device of taken)
      yield* this.#overuse(
        device,
        taking.filter((use) => use.device === device),
      );
    yield* this.#overdrawnCounters(taken);
  }

  *#overuse(device, uses) {
    const held = this.held.filter((result) => idOf(result) === device.id);
    if (!device.allowMultipleAllocations || held.some((result) => !result.shareID)) {
      if (held.length + uses.length > 1) yield `${device.id} is given twice`;
      return;
    }
    for (const [name, capacity] of Object.entries(device.capacity ?? {})) {
      const before = sum(held.map((result) => amountOf(result.consumedCapacity?.[name] ?? 0)));
      const added = sum(uses.map(({ option }) => chargeOf(option.capacity?.requests?.[name], capacity)));
      if (before + added > amountOf(capacity.value)) yield `${device.id} has too little ${name}`;
    }
  }

  *#overdrawnCounters(taken) {
    const drawsOf = ({ driver, pool, consumesCounters = [] }) =>
      consumesCounters.flatMap(({ counterSet, counters }) =>
        Object.entries(counters).map(([name, { value }]) => ({ set: `${driver}/${pool}/${counterSet}`, name, value })),
      );
    const draws = [...new Set([...taken, ...this.held.map((result) => this.devices.get(idOf(result)))])].flatMap(
      drawsOf,
    );
    for (const { set, name } of [...taken].flatMap(drawsOf)) {
      const drawn = sum(
        draws.filter((draw) => draw.set === set && draw.name === name).map(({ value }) => amountOf(value)),
      );
      if (drawn > amountOf(this.counterSets.get(set)?.[name]?.value ?? 0)) yield `${set} has too little ${name}`;
    }
  }
}

function* conflictsInClaim(claim, uses) {
  if (uses.length > MAX_DEVICES_PER_CLAIM) yield `${claim.key} has too many devices`;
  const exclusive = uses.map(({ device }) => device).filter((device) => !device.allowMultipleAllocations);
  if (new Set(exclusive).size < exclusive.length) yield `${claim.key} has a device twice`;

  for (const { requests = [], matchAttribute, distinctAttribute } of claim.constraints ?? []) {
    const name = matchAttribute ?? distinctAttribute;
    const values = uses
      .filter(
        ({ option }) =>
          !requests.length || [option.name, option.name.split("/")[0]].some((is) => requests.includes(is)),
      )
      .map(({ device }) => JSON.stringify(attributeOf(device, name)));
    const different = new Set(values).size;
    if (values.includes(undefined)) yield `${claim.key} has a device without ${name}`;
    else if (matchAttribute && different > 1) yield `${claim.key} does not match in ${name}`;
    else if (distinctAttribute && different < values.length) yield `${claim.key} is not distinct in ${name}`;
  }
}

/** Adds the claim's listed devices to `uses`, and yields what is wrong with each request taken alone. */
function* readClaim(cluster, claim, listed, node, uses) {
  const known = claim.requests.flatMap(optionsOf).map(({ name }) => name);
  for (const { request } of listed) if (!known.includes(request)) yield `${claim.key} has no request ${request}`;

  for (const request of claim.requests) {
    const served = optionsOf(request).filter(({ name }) => listed.some((entry) => entry.request === name));
    if (served.length !== 1) yield `${claim.key} serves ${request.name} in ${served.length} ways`;
    for (const option of served) {
      const ids = listed.filter((entry) => entry.request === option.name).map(idOf);
      const matching = cluster.matching(option, node);
      const wanted = option.allocationMode === "All" ? matching.length : (option.count ?? 1);
      const got = option.allocationMode === "All" ? new Set(ids).size : ids.length;
      if (got !== wanted) yield `${claim.key} has ${got} devices for ${option.name}, not ${wanted}`;
      for (const id of ids) {
        const device = matching.find((candidate) => candidate.id === id);
        if (device) uses.push({ claim, option, device });
        else yield `${id} does not suit ${option.name} on ${node.metadata.name}`;
      }
    }
  }
}

/**
 * What is wrong with placements, each `{ pod, node, devices }`, taken together. Empty if they are valid. For selectors
 * beyond SELECTORS, pass `selects(expression, device)`, where the device is the API's with its `driver` added.
 */
export function verifyDevices(objects, placements, selects = selectsByVocabulary) {
  const cluster = new Cluster(objects, selects);
  const [problems, uses, given] = [[], [], new Map()];
  const spell = (results) =>
    results
      .map((result) => `${result.request}=${idOf(result)}`)
      .sort()
      .join();
  for (const { pod, node: nodeName, devices = [] } of placements) {
    const node = cluster.get("Node", nodeName);
    const claims = cluster.claimsOf(cluster.get("Pod", pod));
    for (const { claim } of devices)
      if (!claims.some(({ entry }) => entry === claim)) problems.push(`${pod} has no claim ${claim}`);

    for (const claim of claims) {
      const listed = devices.filter((device) => device.claim === claim.entry);
      if (claim.allocation) {
        const { nodeSelector, devices: allocated } = claim.allocation;
        if (nodeSelector && !reaches({ nodeSelector }, node)) problems.push(`${claim.key} does not reach ${nodeName}`);
        if (listed.length && spell(listed) !== spell(allocated.results)) problems.push(`${claim.key} is changed`);
      } else if (given.has(claim.key)) {
        if (given.get(claim.key) !== spell(listed)) problems.push(`${claim.key} differs between its pods`);
        for (const { device } of uses.filter((use) => use.claim.key === claim.key))
          if (!reaches(device.reach, node)) problems.push(`${device.id} does not reach ${nodeName}`);
      } else {
        given.set(claim.key, spell(listed));
        problems.push(...readClaim(cluster, claim, listed, node, uses));
      }
    }
  }
  return [...new Set([...problems, ...cluster.conflicts(uses)])];
}

function* combinations(items, count) {
  if (count === 0) return yield [];
  for (const [index, item] of items.entries())
    for (const rest of combinations(items.slice(index + 1), count - 1)) yield [item, ...rest];
}

/** Whether any choice of devices serves a pod's unallocated claims on a node. A request's devices all differ. */
export function canAllocate(objects, pod, nodeName, selects = selectsByVocabulary) {
  const cluster = new Cluster(objects, selects);
  const node = cluster.get("Node", nodeName);
  const choicesOf = (claim, option) => {
    const matching = cluster.matching(option, node);
    const count = option.allocationMode === "All" ? Math.max(1, matching.length) : (option.count ?? 1);
    return [...combinations(matching, count)].map((devices) => devices.map((device) => ({ claim, option, device })));
  };
  const isValid = (uses) => cluster.conflicts(uses).next().done;
  const choicesByRequest = cluster
    .claimsOf(cluster.get("Pod", pod))
    .filter((claim) => !claim.allocation)
    .flatMap((claim) =>
      claim.requests.map((request) => optionsOf(request).flatMap((option) => choicesOf(claim, option))),
    )
    .map((choices) => choices.filter(isValid))
    .sort((left, right) => left.length - right.length);
  const extend = (uses, [choices, ...rest]) =>
    isValid(uses) && (!choices || choices.some((choice) => extend([...uses, ...choice], rest)));
  return extend([], choicesByRequest);
}
