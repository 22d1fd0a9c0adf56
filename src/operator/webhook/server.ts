// The HTTPS server of the admission webhooks. Every replica runs one, whether or not it leads.
import type { IncomingMessage } from "node:http";
import { createServer } from "node:https";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { type Admit, answerReview } from "../../controller/admission.js";
import { hasStatus } from "../../kube/client.js";
import { InputError } from "../../model/errors.js";
import { listenOn } from "../../process/http.js";
import type { Address } from "../../wire/address.js";
import type { Certificate } from "./certificate.js";

/** An object and its old version, each at the API server's own limit. */
const MAX_BODY_BYTES = 8 * 2 ** 20;
const [CHECK_MS, RETRY_MS] = [10_000, 1000];

export class WebhookServer {
  hasCertificate = false;
  private readonly server = createServer({}, (request, response) => {
    void this.answer(request).then(([status, body]) =>
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body)),
    );
  });

  /** `handlers` are by path. */
  constructor(
    private readonly handlers: ReadonlyMap<string, Admit>,
    private readonly log: Logger,
  ) {}

  listen(address: Address): Promise<number> {
    // Longer than the API server keeps an idle connection, so that it is never the one to find it closed.
    this.server.keepAliveTimeout = 120_000;
    return listenOn(this.server, address);
  }

  async run(certificate: Certificate, signal: AbortSignal): Promise<void> {
    for (let [served, failing] = ["", false]; !signal.aborted;) {
      try {
        const { cert, key, isTrusted } = await certificate.ensure(Date.now());
        // While an older one is being served, the API server gets a round to learn of the new one.
        if (cert !== served && (isTrusted || !this.hasCertificate))
          this.server.setSecureContext({ cert: (served = cert), key });
        [this.hasCertificate, failing] = [true, false];
      } catch (error) {
        if (!failing && !signal.aborted && !hasStatus(error, 409))
          this.log.warn({ cause: String(error) }, "cannot keep the webhook's certificate");
        failing = true;
      }
      await sleep(failing ? RETRY_MS : CHECK_MS, undefined, { signal }).catch(() => {});
    }
    this.server.close().closeIdleConnections();
  }

  private async answer(request: IncomingMessage): Promise<[status: number, body: object]> {
    const admit = request.method === "POST" ? this.handlers.get(request.url?.split("?")[0] ?? "") : undefined;
    if (!admit) return [404, { message: "no such webhook" }];
    try {
      return [200, answerReview(await json(limited(request)), admit)];
    } catch (error) {
      if (error instanceof InputError || error instanceof SyntaxError) return [400, { message: error.message }];
      if (request.complete) this.log.error({ err: error }, "a webhook failed");
      return [500, { message: "the webhook failed" }];
    }
  }
}

async function* limited(request: AsyncIterable<Buffer>): AsyncGenerator<Buffer, void, void> {
  let bytes = 0;
  for await (const part of request) {
    if ((bytes += part.length) > MAX_BODY_BYTES) throw new InputError(`the limit is ${MAX_BODY_BYTES} bytes`);
    yield part;
  }
}
