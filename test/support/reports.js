import { fingerprintOf, hashOfPod } from "../../dist/state/ledger/fingerprint.js";
import { zoneReport } from "./objects.js";

/** A report of two zones of four GPUs, with these free, and if `pods` are named with their fingerprint. */
export function gpuReport(name, free, pods) {
  const report = zoneReport(
    name,
    free.map((gpus) => ({ gpu: [4, gpus] })),
  );
  if (pods)
    report.attributes.push({
      name: "nodeTopologyPodsFingerprint",
      value: fingerprintOf(pods.map((pod) => hashOfPod(`default/${pod}`))),
    });
  return report;
}
