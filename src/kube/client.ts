// Raw JSON over HTTPS. The client library supplies the address and credentials; its typed calls drop unknown fields
// and its watch cannot tell a quiet stream from a dead one.
import { readFile } from "node:fs/promises";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { KubeConfig } from "@kubernetes/client-node";
import { InputError } from "../model/errors.js";

const IDLE_CONNECTION_MS = 5000;
/** Longer than the minute after which the API server itself gives up on a request. */
const REQUEST_TIMEOUT_MS = 70_000;

export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly retryAfterMs = 0,
  ) {
    super(`the API server answered ${status}: ${message}`);
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): boolean {
  return error instanceof ApiError && statuses.includes(error.status);
}

export class KubeClient {
  private readonly agent = new https.Agent({ keepAlive: true, timeout: IDLE_CONNECTION_MS });

  private constructor(private readonly config: KubeConfig) {}

  /** With no file, the pod's own service account. The user's default kubeconfig is never picked up unasked. */
  static async connect(kubeconfig: string | undefined): Promise<KubeClient> {
    const config = new KubeConfig();
    try {
      if (kubeconfig === undefined) config.loadFromCluster();
      else await readFile(kubeconfig).then(() => config.loadFromFile(kubeconfig));
    } catch (error) {
      throw new InputError(
        `${kubeconfig ?? "in-cluster configuration"}: ${error instanceof Error ? (error.message.split("\n")[0] ?? "") : String(error)}`,
      );
    }
    if (!config.getCurrentCluster()) throw new InputError(`${kubeconfig}: its current context names no cluster`);
    return new KubeClient(config);
  }

  get namespace(): string {
    return this.config.getContextObject(this.config.getCurrentContext())?.namespace ?? "default";
  }

  async request(
    method: string,
    path: string,
    signal: AbortSignal,
    body?: unknown,
    timeoutMs = REQUEST_TIMEOUT_MS,
  ): Promise<unknown> {
    return JSON.parse(await textOf(await this.open(method, path, signal, timeoutMs, { body })));
  }

  /** Resolves once the stream is open. It fails if it is still open after `timeoutMs`. */
  async lines(path: string, signal: AbortSignal, timeoutMs: number): Promise<AsyncIterable<string>> {
    return linesOf(await this.open("GET", path, signal, timeoutMs, { isStream: true }));
  }

  private async open(
    method: string,
    path: string,
    signal: AbortSignal,
    timeoutMs: number,
    { body, isStream = false }: { body?: unknown; isStream?: boolean },
  ): Promise<IncomingMessage> {
    const url = new URL(`${this.config.getCurrentCluster()?.server.replace(/\/$/, "")}${path}`);
    const options: https.RequestOptions = {
      method,
      signal,
      headers: {
        accept: "application/json",
        "content-type": method === "PATCH" ? "application/merge-patch+json" : "application/json",
        "user-agent": "topofit",
      },
    };
    // Asked each time, since tokens and client certificates rotate.
    await this.config.applyToHTTPSOptions(options);
    // The library makes an agent, and so a handshake, for each request. A stream keeps its connection to itself.
    if (!isStream && url.protocol === "https:" && !this.config.getCurrentCluster()?.proxyUrl)
      options.agent = this.agent;
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const request = (url.protocol === "http:" ? http : https).request(url, options, resolve).on("error", reject);
      const timer = setTimeout(
        () => request.destroy(new Error(`no end of the answer within ${Math.round(timeoutMs)} ms`)),
        timeoutMs,
      );
      const text = body === undefined ? undefined : JSON.stringify(body);
      // Node does not frame the body of a DELETE by itself.
      if (text !== undefined) request.setHeader("content-length", Buffer.byteLength(text));
      request.on("close", () => clearTimeout(timer)).end(text);
    });
    const { statusCode = 0, headers } = response;
    if (statusCode >= 200 && statusCode < 300) return response;
    const text = await textOf(response);
    throw new ApiError(
      statusCode,
      /"message":\s*"((?:[^"\\]|\\.)*)"/.exec(text)?.[1] ?? text.trim().slice(0, 200),
      1000 * (Number(headers["retry-after"]) || 0),
    );
  }
}

async function textOf(response: AsyncIterable<Buffer>): Promise<string> {
  const parts: Buffer[] = [];
  for await (const part of response) parts.push(part);
  return Buffer.concat(parts).toString();
}

async function* linesOf(response: IncomingMessage): AsyncIterable<string> {
  let rest = "";
  for await (const text of response.setEncoding("utf8") as AsyncIterable<string>) {
    const lines = text.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    yield* lines;
  }
  if (rest !== "") throw new Error("the stream ended in the middle of an event");
}
