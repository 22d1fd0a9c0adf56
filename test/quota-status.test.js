import assert from "node:assert/strict";
import { test } from "node:test";
import { reconcileQuota } from "../dist/operator/status/quota.js";
import { GPU, pod, quota } from "./support/objects.js";

test("a quota's status counts shares of GPUs as its admission does, and is then left alone", () => {
  const share = (fraction) => pod("share", { wants: {}, annotations: { "gpu-fraction": fraction } });
  const [limits, running] = [
    quota("default", { gpu: 4 }),
    [pod("whole", { wants: { gpu: 2 } }), share("0.3"), share("0.25")],
  ];
  const [{ patch }] = reconcileQuota(limits, running);
  assert.deepEqual(patch.status.used, { [GPU]: "2.55" });
  assert.deepEqual(reconcileQuota({ ...limits, status: patch.status }, running), []);
});
