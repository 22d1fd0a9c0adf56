import type { WatchResponse } from "../generated/topofit/v1/service.js";

type Bulletin = Omit<WatchResponse, "standing">;
type Topic = "nodes" | "groups" | "lostReservations";

const MAX_NAMES = 1000;
const GATHER_MS = 10;

/** One reader's pending news. It stays small however slowly it is read. */
class Subscription {
  private readonly names = { nodes: new Set<string>(), groups: new Set<string>(), lostReservations: new Set<string>() };
  private everything = false;
  private busy = false;

  /** `send` resolves when the reader can take more. */
  constructor(private readonly send: (bulletin: Bulletin) => Promise<void>) {}

  add(topic?: Topic, name = ""): void {
    if (topic && this.names[topic].size < MAX_NAMES) this.names[topic].add(name);
    else this.everything = true;
    if (!this.busy) setTimeout(() => void this.flush(), GATHER_MS);
    this.busy = true;
  }

  private async flush(): Promise<void> {
    const { nodes, groups, lostReservations } = this.names;
    while (this.everything || nodes.size + groups.size + lostReservations.size > 0) {
      const bulletin = {
        nodes: [...nodes],
        groups: [...groups],
        lostReservations: [...lostReservations],
        everything: this.everything,
      };
      for (const names of Object.values(this.names)) names.clear();
      this.everything = false;
      await this.send(bulletin);
    }
    this.busy = false;
  }
}

/** News after which waiting work may fit. */
export class News {
  private readonly subscriptions = new Set<Subscription>();

  /** Returns what ends the subscription. */
  subscribe(send: (bulletin: Bulletin) => Promise<void>): () => void {
    const subscription = new Subscription(send);
    this.subscriptions.add(subscription);
    subscription.add();
    return () => this.subscriptions.delete(subscription);
  }

  /** With no topic, anything may have changed. */
  announce(topic?: Topic, name?: string): void {
    for (const subscription of this.subscriptions) subscription.add(topic, name);
  }
}
