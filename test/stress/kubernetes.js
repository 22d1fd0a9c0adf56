// Kubernetes' own parts in a history: the controllers of Jobs, StatefulSets and claims, and the scheduler's share of DRA.
import { idOf } from "../../dist/kube/objects.js";
import { object, range } from "../support/objects.js";
import { ownedBy } from "../support/workloads.js";

export const DEVICES = ["gpu-0", "gpu-1"];
const INDEX = "batch.kubernetes.io/job-completion-index";
const isOwnedBy = (owner) => (child) => child.metadata.ownerReferences?.[0].uid === owner.metadata.uid;

export const podsOf = (api, owner) => api.list("Pod").filter(isOwnedBy(owner));
export const claimOf = (api, pod) => api.list("ResourceClaim").find(isOwnedBy(pod));
export const sizeOf = ({ spec }) => spec.parallelism ?? spec.replicas;
export const devicesOf = ({ status }) =>
  status?.allocation?.devices.results.map(({ pool, device }) => `${pool}/${device}`) ?? [];

/** Each makes or deletes one pod at a time. A StatefulSet makes the next only once those before it run. */
export function runControllers(time, api) {
  let made = 0;
  const sync = (kind, id) => {
    const owner = api.store(kind).get(id);
    if (!owner) return;
    const pods = podsOf(api, owner);
    if (owner.spec.suspend) return pods[0] && api.delete(pods[0]);
    const hostnames = range(sizeOf(owner), (index) => `${owner.metadata.name}-${index}`);
    const podNamed = (hostname) => pods.find(({ spec }) => spec.hostname === hostname);
    const index = hostnames.findIndex((own) => !podNamed(own) || (kind !== "Job" && !podNamed(own).status.startTime));
    if (index < 0 || podNamed(hostnames[index])) return;
    const { metadata, spec } = owner.spec.template;
    api.create(
      object("v1", "Pod", hostnames[index] + (kind === "Job" ? `-${++made}` : ""), {
        namespace: "default",
        annotations: metadata.annotations,
        labels: { ...metadata.labels, ...(kind === "Job" && { [INDEX]: `${index}` }) },
        metadata: ownedBy(owner),
        spec: { ...spec, hostname: hostnames[index] },
      }),
    );
  };
  const makeClaim = (id) => {
    const pod = api.store("Pod").get(id);
    if (!pod?.spec.resourceClaims || pod.status.resourceClaimStatuses) return;
    const [{ name, resourceClaimTemplateName }] = pod.spec.resourceClaims;
    const { spec } = api.find("ResourceClaimTemplate", `default/${resourceClaimTemplateName}`).spec;
    const resourceClaimName = `${pod.metadata.name}-${++made}`;
    const fields = { namespace: "default", metadata: ownedBy(pod), spec };
    api.create(object("resource.k8s.io/v1", "ResourceClaim", resourceClaimName, fields));
    api.patch(pod, { status: { resourceClaimStatuses: [{ name, resourceClaimName }] } });
  };
  let isDue = false;
  const syncAll = () =>
    (isDue ||= time.after(time.lag(), () => {
      isDue = false;
      for (const kind of ["Job", "StatefulSet"]) for (const owner of api.list(kind)) sync(kind, idOf(owner));
    }));
  for (const kind of ["Job", "StatefulSet", "Pod"]) api.observe(kind, syncAll);
  api.observe("Pod", (id) => time.after(time.lag(), () => makeClaim(id)));
}

/** Reserves a pod's claim for it, and takes the first free device if the claim has none. False if the pod has to wait. */
export function reserveClaim(api, pod, node, fail) {
  if (!pod.spec.resourceClaims) return true;
  const claim = claimOf(api, pod);
  if (!claim) return false;
  const [own, others] = [devicesOf(claim), api.list("ResourceClaim").filter((other) => other !== claim)];
  const free = DEVICES.find((device) => !others.flatMap(devicesOf).includes(`${node}/${device}`));
  if (own.length > 0 ? !own[0].startsWith(`${node}/`) : !free) return false;
  if (others.some((other) => other.status?.reservedFor && devicesOf(other).includes(own[0])))
    fail(new Error(`${own[0]} is given to ${idOf(pod)} too`));
  const results = [{ request: "gpu", driver: "gpu.example.com", pool: node, device: free }];
  const allocation = claim.status?.allocation ?? { devices: { results } };
  const { name, uid } = pod.metadata;
  return !!api.patch(claim, { status: { allocation, reservedFor: [{ resource: "pods", name, uid }] } });
}
