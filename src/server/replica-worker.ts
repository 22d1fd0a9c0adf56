// The service's replicas, which can also draw the map.
import type { Returned } from "../queries/crossing.js";
import { type Message, Replica } from "../queries/replica.js";

const replica = new Replica(async (view, solver) => (await import("../report/map.js")).liveMap(view, solver));

export default function receive(message: Message): Promise<Returned<unknown>> {
  return replica.receive(message);
}

export function ready(): void {}
