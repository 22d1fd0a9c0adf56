// events.k8s.io Events. A repeat counts up its series, and a changed note is a new Event.
import { randomBytes } from "node:crypto";
import { hasStatus } from "../kube/client.js";
import { apiKind, collectionPath, microTime, type ObjectMeta, objectPath } from "../kube/objects.js";
import type { EventSpec } from "./actions.js";
import type { Clock } from "./clock.js";

const EVENT = apiKind("events.k8s.io/v1", "Event");
const MAX_NOTE_BYTES = 1024;
const MAX_REMEMBERED = 4096;

export type Send = (method: string, path: string, body: unknown) => Promise<unknown>;

export class EventRecorder {
  private readonly recent = new Map<string, { readonly metadata: ObjectMeta; count: number }>();

  constructor(
    private readonly send: Send,
    private readonly instance: string,
    private readonly clock: Clock,
  ) {}

  async publish(event: EventSpec): Promise<void> {
    const { regarding, reason, note } = event;
    const [key, time] = [`${regarding.uid} ${reason} ${note}`, microTime(this.clock.now())];
    const earlier = this.recent.get(key);
    try {
      const series = earlier && { count: ++earlier.count, lastObservedTime: time };
      if (earlier) return void (await this.send("PATCH", objectPath(EVENT, earlier.metadata), { series }));
    } catch (error) {
      // Events expire.
      if (!hasStatus(error, 404)) throw error;
    }
    const prefix = regarding.name.slice(0, 200).replace(/[^a-z0-9]+/g, "-");
    const metadata = {
      name: `${prefix}-${randomBytes(8).toString("hex")}`,
      namespace: regarding.namespace ?? "default",
    };
    await this.send("POST", collectionPath(EVENT, metadata.namespace), {
      ...event,
      metadata,
      note: clip(note),
      eventTime: time,
      reportingController: "topofit.io/operator",
      reportingInstance: this.instance.slice(0, 128),
    });
    this.recent.set(key, { metadata, count: 1 });
    const [oldest = ""] = this.recent.keys();
    if (this.recent.size > MAX_REMEMBERED) this.recent.delete(oldest);
  }
}

function clip(note: string): string {
  if (Buffer.byteLength(note) <= MAX_NOTE_BYTES) return note;
  return `${note.slice(0, new TextEncoder().encodeInto(note, new Uint8Array(MAX_NOTE_BYTES - 3)).read)}...`;
}
