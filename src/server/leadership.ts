import { randomBytes } from "node:crypto";
import { status } from "@grpc/grpc-js";
import { RpcError } from "./errors.js";

/** Whether this replica may change state, and under which epoch. */
export class Leadership {
  /** Called whenever it starts or stops leading. */
  onChange: (leads: boolean) => void = () => {};
  private term: number | undefined;
  private epochOfTerm = "";
  private graceEndsMs = 0;

  /** `currentTerm` is undefined while another replica leads. For `graceMs` a new leader only takes back old plans. */
  constructor(
    private readonly currentTerm: () => number | undefined,
    private readonly graceMs: number,
  ) {}

  /** Undefined while it does not lead. */
  get epoch(): string | undefined {
    const term = this.currentTerm();
    if (term !== this.term) {
      [this.term, this.epochOfTerm, this.graceEndsMs] = [
        term,
        randomBytes(6).toString("hex"),
        performance.now() + this.graceMs,
      ];
      this.onChange(term !== undefined);
    }
    return term === undefined ? undefined : this.epochOfTerm;
  }

  get inGrace(): boolean {
    return this.epoch !== undefined && performance.now() < this.graceEndsMs;
  }

  require(): string {
    const { epoch } = this;
    if (epoch === undefined) throw new RpcError(status.UNAVAILABLE, "this replica is a standby; ask the leader");
    return epoch;
  }
}
