// Builders for DRA and storage objects.
import { HOST, node, object, pod, range } from "./objects.js";

export const ROOT = "resource.kubernetes.io/pcieRoot";
const dra = (kind, name, fields) => object("resource.k8s.io/v1", kind, name, fields);
const cel = (...expressions) => expressions.map((expression) => ({ cel: { expression } }));

/** The class `name` has every device of the driver `<name>.example.com`. */
export const deviceClass = (name, spec) =>
  dra("DeviceClass", name, { spec: { selectors: cel(`device.driver == '${name}.example.com'`), ...spec } });

export const gpus = (count, fields) => range(count, (index) => ({ name: `gpu-${index}`, ...fields }));

/** A device on each of these PCIe roots. */
export const onRoots = (prefix, roots) =>
  roots.map((root, index) => ({ name: `${prefix}-${index}`, attributes: { [ROOT]: { string: `pci${root}` } } }));

export function slice(pool, devices, { driver = "gpu", reach = { nodeName: pool }, ...spec } = {}) {
  const identity = { name: pool, generation: 1, resourceSliceCount: 1 };
  return dra("ResourceSlice", `${pool}-${driver}`, {
    spec: { driver: `${driver}.example.com`, pool: identity, devices, ...reach, ...spec },
  });
}

/** A node and the slice of its GPUs. */
export const devicesOn = (name, devices, fields) => [node(name, fields), slice(name, devices)];

export const selecting = (key, ...values) => ({
  nodeSelectorTerms: [{ matchExpressions: [{ key, operator: "In", values }] }],
});

/** A request that is named after its class. */
export const wants = (deviceClassName, count = 1, { where, ...fields } = {}) => ({
  name: deviceClassName,
  exactly: { deviceClassName, count, selectors: where && cel(where), ...fields },
});

export const claimTemplate = (name, requests, constraints) =>
  dra("ResourceClaimTemplate", name, { spec: { spec: { devices: { requests, constraints } } } });

/** `allocated` are GPUs, as `node/device`. */
export function claim(name, requests, allocated, metadata) {
  const results = allocated
    ?.map((id) => id.split("/"))
    .map(([pool, device]) => ({ request: "gpu", driver: "gpu.example.com", pool, device }));
  const nodeSelector = results && selecting(HOST, results[0].pool);
  const status = results && { allocation: { devices: { results }, nodeSelector } };
  return dra("ResourceClaim", name, { metadata, spec: { devices: { requests } }, status });
}

export const fromTemplate = (name) => ({
  wants: {},
  resourceClaims: [{ name: "dev", resourceClaimTemplateName: name }],
});
export const naming = (name) => ({ wants: {}, resourceClaims: [{ name: "dev", resourceClaimName: name }] });
export const claiming = (name, template, fields) => pod(name, { ...fromTemplate(template), ...fields });

const storage = (kind, name, fields) => object("storage.k8s.io/v1", kind, name, fields);

export const storageClass = (name, fields) =>
  storage("StorageClass", name, {
    provisioner: "csi.example.com",
    volumeBindingMode: "WaitForFirstConsumer",
    ...fields,
  });

export const localClass = storageClass("local", { provisioner: "kubernetes.io/no-provisioner" });

export const attachLimit = (name, count) =>
  storage("CSINode", name, { spec: { drivers: [{ name: "csi.example.com", allocatable: { count } }] } });

export const volumeSpec = (storageClassName, size = "1Gi", fields) => ({
  storageClassName,
  accessModes: ["ReadWriteOnce"],
  resources: { requests: { storage: size } },
  ...fields,
});

export const volumeClaim = (name, spec, fields) => object("v1", "PersistentVolumeClaim", name, { spec, ...fields });

export function volume(name, { size = "1Gi", on, labels, ...spec } = {}) {
  const nodeAffinity = on && { required: selecting(...on) };
  const own = { storageClassName: "local", accessModes: ["ReadWriteOnce"], capacity: { storage: size }, nodeAffinity };
  return object("v1", "PersistentVolume", name, { labels, spec: { ...own, ...spec } });
}

/** A CSI volume, and the claim of the same name that is bound to it. */
export const boundVolume = (name, { accessModes = ["ReadWriteOnce"], ...fields } = {}) => [
  volume(name, {
    csi: { driver: "csi.example.com" },
    claimRef: { namespace: "default", name },
    accessModes,
    ...fields,
  }),
  volumeClaim(name, volumeSpec("local", "1Gi", { volumeName: name, accessModes })),
];

export const mounting = (...names) => ({
  wants: {},
  volumes: names.map((claimName) => ({ name: claimName, persistentVolumeClaim: { claimName } })),
});

export const ephemeral = (...specs) => ({
  wants: {},
  volumes: specs.map((spec, index) => ({ name: `v${index}`, ephemeral: { volumeClaimTemplate: { spec } } })),
});
