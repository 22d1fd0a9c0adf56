// Makes the calls that a reconcile asks for, and remembers the answers.
import { randomUUID } from "node:crypto";
import { status } from "@grpc/grpc-js";
import type { Logger } from "pino";
import type { Clock } from "../../controller/clock.js";
import type { Result } from "../../controller/executor.js";
import type { PlaceResponse } from "../../generated/topofit/v1/service.js";
import type { Link } from "../../wire/link.js";
import { narrowedAffinity } from "./pods.js";
import { MAX_PODS_AT_ONCE } from "./reconcile.js";
import { readRefusals } from "./refusals.js";
import type { Call, GangState } from "./state.js";

/** A controller makes its pods one after another, and the refusals before the last pod are not worth publishing. */
const QUIET_MS = 1000;
const [LEAST_PAUSE_MS, MAX_PAUSE_MS] = [50, 5000];
/** Asking again for refused work takes at most about a fifth of the time. */
export const PAUSE_FACTOR = 4;
const RETRYABLE = [status.UNAVAILABLE, status.ABORTED, status.RESOURCE_EXHAUSTED, status.CANCELLED];

export class Caller {
  readonly states = new Map<string, GangState>();
  /** The listener is told how long each call took that placed nothing. */
  onRefusal: (ms: number) => void = () => {};

  constructor(
    private readonly link: Link,
    private readonly clock: Clock,
    private readonly log: Logger,
  ) {}

  setState(key: string, change: GangState): void {
    this.states.set(key, { ...this.states.get(key), ...change });
  }

  async perform(key: string, call: Call): Promise<Result> {
    try {
      await this.make(key, call);
      return "changed";
    } catch (error) {
      const code = codeOf(error);
      if (code === undefined) throw error;
      if (code === status.NOT_FOUND || code === status.INVALID_ARGUMENT) this.setState(key, { answer: undefined });
      else if (!RETRYABLE.includes(code))
        this.log.warn({ key, call: call.type, cause: String(error) }, "a call to the service failed");
      return "stale";
    }
  }

  private async make(key: string, call: Call): Promise<unknown> {
    const { link } = this;
    switch (call.type) {
      case "place":
        return this.place(key, call);
      case "confirm": {
        const confirmedMs = this.clock.now();
        const { withAllocations } = call;
        for (const { id, seats } of call.reservations) {
          const request = {
            requestId: randomUUID(),
            reservation: id,
            pods: seats.map(({ pod }) => pod),
            withAllocations,
          };
          if ((await link.call("confirm", request)).awaitsAllocations)
            return this.setState(key, { confirmedMs: undefined, unsettledMs: confirmedMs });
        }
        return this.setState(key, { confirmedMs });
      }
      case "release":
        for (const reservation of call.reservations)
          await link.call("release", { requestId: randomUUID(), reservation, unbound: [...call.unbound] });
        return;
      case "check": {
        const { stranded, undecided } = await link.call("checkGang", { pod: JSON.stringify(call.member.raw) });
        return this.setState(key, { stranded, undecided });
      }
      case "set-state":
        return this.setState(key, call.state);
      case "forget":
        return this.states.delete(key);
    }
  }

  private async place(key: string, { pods, pins, reasserts }: Extract<Call, { type: "place" }>): Promise<void> {
    // From here on, news for the key is counted.
    this.setState(key, {});
    const { news = 0, avoided, answer: before, sinceMs, publishAtMs = 0 } = this.states.get(key) ?? {};
    const [epoch = "", startMs] = [this.link.epoch, this.clock.now()];
    const avoid = avoided && startMs < avoided.untilMs ? avoided.nodes : [];
    const texts = pods.map(({ raw, id }) =>
      JSON.stringify(
        avoid.length > 0 && !pins[id]
          ? { ...raw, spec: { ...raw.spec, affinity: narrowedAffinity(raw, "NotIn", avoid) } }
          : raw,
      ),
    );
    const request = {
      requestId: randomUUID(),
      pods: texts,
      reserve: true,
      ttlMs: 0,
      pinned: pins,
      withSiblings: false,
      withheld: {},
      preempt: true,
      // Pinned pods are part of a plan in progress, which an answer without their seats would break.
      mayDefer: Object.keys(pins).length === 0,
    };
    const response = await this.link
      .call("place", request)
      .catch((error: unknown): Omit<PlaceResponse, "placements" | "gangs" | "warnings"> => {
        if (codeOf(error) !== status.INVALID_ARGUMENT) throw error;
        const unplaced = pods.map(({ id }) => ({ pod: id, code: "unsupported", message: String(error), causes: [] }));
        return { unplaced, reservations: [], evictions: [], nominations: {} };
      });

    const [atMs, asked] = [this.clock.now(), new Set(pods.map(({ uid }) => uid))];
    // A reservation that some of the pods had already also lists those that were bound long ago.
    const reservations = response.reservations.map((own) => ({
      ...own,
      seats: own.seats.filter(({ uid }) => asked.has(uid)),
    }));
    const remark =
      (pods.length === MAX_PODS_AT_ONCE ? ` The operator places at most ${MAX_PODS_AT_ONCE} pods at once.` : "") +
      (avoid.length > 0 ? ` It avoids ${avoid.join(", ")}, which the scheduler has refused it.` : "");
    const { unplaced, searching } = readRefusals(response.unplaced, remark, key, before);
    const isPlaced = reservations.some(({ seats }) => seats.some(({ pod }) => !pins[pod] || reasserts));
    const costMs = searching.size > 0 ? 0 : atMs - startMs;
    if (!isPlaced) this.onRefusal(costMs);
    const hasNewPods = pods.some(({ uid }) => !before?.asked.has(uid));
    this.setState(key, {
      answer: {
        epoch,
        atMs,
        news,
        asked,
        reasserts,
        reservations,
        unplaced,
        searching,
        evictions: response.evictions,
        nominations: response.nominations,
      },
      confirmedMs: undefined,
      stranded: undefined,
      sinceMs: isPlaced ? atMs : sinceMs,
      askAtMs: atMs + Math.min(MAX_PAUSE_MS, Math.max(LEAST_PAUSE_MS, PAUSE_FACTOR * costMs)),
      publishAtMs: hasNewPods ? Math.max(publishAtMs, atMs + QUIET_MS) : publishAtMs,
    });
  }
}

export function isRetryable(error: unknown): boolean {
  return RETRYABLE.includes(codeOf(error) ?? status.UNKNOWN);
}

function codeOf(error: unknown): status | undefined {
  return error instanceof Error && "code" in error && typeof error.code === "number" ? error.code : undefined;
}
