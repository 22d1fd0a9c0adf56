import { createHash } from "node:crypto";
import { InputError } from "../model/errors.js";

const REMEMBERED_MS = 600_000;
/** Bounds memory at any rate of calls; the oldest answers go first. */
const MAX_REMEMBERED_BYTES = 2 ** 24;
const ENTRY_BYTES = 256;
const MAX_ID_LENGTH = 128;

interface Codec<T> {
  encode(message: T): { finish(): Uint8Array };
  decode(bytes: Uint8Array): T;
}

interface Entry {
  readonly request: string;
  readonly atMs: number;
  /** Once it is known, encoded and as a string, which is the smallest form. */
  answer: Promise<unknown> | string;
}

/** Gives a repeated request its first answer. A call that failed changed nothing, so it is not remembered. */
export class Idempotency {
  private readonly entries = new Map<string, Entry>();
  private bytes = 0;

  async once<R extends { readonly requestId: string }, T>(
    method: string,
    request: R,
    codecs: readonly [Codec<R>, Codec<T>],
    run: () => Promise<T> | T,
  ): Promise<T> {
    const [{ requestId }, [requestCodec, codec]] = [request, codecs];
    if (requestId === "" || requestId.length > MAX_ID_LENGTH)
      throw new InputError(`request_id: expected 1 to ${MAX_ID_LENGTH} characters`);
    const digest = createHash("sha256").update(method).update(requestCodec.encode(request).finish()).digest("base64");
    const known = this.entries.get(requestId);
    if (known && known.request !== digest) throw new InputError("request_id: it was used for another request");
    if (known)
      return typeof known.answer === "string"
        ? codec.decode(Buffer.from(known.answer, "latin1"))
        : (known.answer as Promise<T>);

    const running = Promise.resolve(run());
    const entry: Entry = { request: digest, atMs: performance.now(), answer: running };
    this.entries.set(requestId, entry);
    try {
      const answer = await running;
      if (this.entries.get(requestId) === entry) {
        entry.answer = Buffer.from(codec.encode(answer).finish()).toString("latin1");
        this.bytes += ENTRY_BYTES + entry.answer.length;
      }
      return answer;
    } catch (error) {
      if (this.entries.get(requestId) === entry) this.entries.delete(requestId);
      throw error;
    }
  }

  tick(): void {
    const oldestMs = performance.now() - REMEMBERED_MS;
    for (const [id, { atMs, answer }] of this.entries) {
      if (atMs >= oldestMs && this.bytes <= MAX_REMEMBERED_BYTES) break;
      if (typeof answer !== "string") continue;
      this.bytes -= ENTRY_BYTES + answer.length;
      this.entries.delete(id);
    }
  }

  clear(): void {
    this.entries.clear();
    this.bytes = 0;
  }
}
