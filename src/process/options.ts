import type { Timing } from "../kube/reflector.js";

/** What the service and the operator are both told. */
export interface ProcessOptions extends Timing {
  readonly httpListen?: string | undefined;
  /** `name` or `namespace/name`. Without it, this replica always leads. */
  readonly lease?: string | undefined;
  readonly leaseMs: number;
  readonly logLevel: string;
}
