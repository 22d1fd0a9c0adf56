import type { Returned } from "./crossing.js";
import { type Message, Replica } from "./replica.js";

const replica = new Replica();

export default function receive(message: Message): Promise<Returned<unknown>> {
  return replica.receive(message);
}

export function ready(): void {}
