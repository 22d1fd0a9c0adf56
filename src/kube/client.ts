// Raw JSON over HTTPS. The client library supplies TLS, proxies and auth providers; its typed calls drop unknown
// fields and its watch cannot tell a quiet stream from a dead one.
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { KubeConfig } from "@kubernetes/client-node";
import type { Context } from "./context.js";
import { type Credential, Credentials } from "./credentials.js";
import { findContext, inClusterContext } from "./kubeconfig.js";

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
  readonly namespace: string;
  readonly contextName: string;
  private readonly context: Context;
  private readonly transport: typeof http | typeof https;
  private readonly agent: http.Agent;
  private readonly credentials: Credentials;
  private config: { readonly credential: Credential; readonly library: KubeConfig } | undefined;

  constructor(context: Context) {
    const { cluster, user } = context;
    const isPlain = cluster.server.startsWith("http:");
    // As from kubectl, no credentials go out in plain text. The library takes HTTP only with `skipTLSVerify`.
    this.context = isPlain
      ? { ...context, cluster: { ...cluster, skipTLSVerify: true }, user: { impersonation: user.impersonation } }
      : context;
    this.namespace = context.namespace;
    this.contextName = context.name;
    this.transport = isPlain ? http : https;
    this.agent = new this.transport.Agent({ keepAlive: true, timeout: IDLE_CONNECTION_MS });
    this.credentials = new Credentials(this.context);
  }

  /** With neither, the pod's own service account. What writes to a cluster never takes the current context unasked. */
  static async connect(kubeconfig: string | undefined, context?: string): Promise<KubeClient> {
    return new KubeClient(await (kubeconfig || context ? findContext({ kubeconfig, context }) : inClusterContext()));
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
    const { cluster, user } = this.context;
    const url = new URL(`${cluster.server}${path}`);
    const options: https.RequestOptions = {
      method,
      signal,
      headers: {
        accept: "application/json",
        "content-type": method === "PATCH" ? "application/merge-patch+json" : "application/json",
        "user-agent": "topofit",
        ...user.impersonation,
      },
    };
    // Tokens and client certificates rotate, so each request asks for them.
    const credential = await this.credentials.get();
    await this.libraryFor(credential).applyToHTTPSOptions(options);
    // The library makes an agent, and so a handshake, for each request. A stream keeps its connection to itself.
    if (!isStream && !cluster.proxyUrl) options.agent = this.agent;
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const request = this.transport.request(url, options, resolve).on("error", reject);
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
    if (statusCode === 401) this.credentials.refused(credential);
    throw new ApiError(statusCode, messageIn(await textOf(response)), 1000 * (Number(headers["retry-after"]) || 0));
  }

  private libraryFor(credential: Credential): KubeConfig {
    if (this.config?.credential === credential) return this.config.library;
    const { cluster, user } = this.context;
    const { token, cert, key } = credential;
    const fromPlugin = cert && key && { certData: btoa(cert), keyData: btoa(key), keyFile: undefined };
    const library = new KubeConfig();
    library.loadFromClusterAndUser(
      { ...cluster, name: "cluster" },
      { ...user, ...fromPlugin, name: "user", token, exec: undefined },
    );
    this.config = { credential, library };
    return library;
  }
}

/** The API server answers with a Status, and a proxy before it with any text. */
function messageIn(text: string): string {
  return /"message":\s*"((?:[^"\\]|\\.)*)"/.exec(text)?.[1]?.replaceAll('\\"', '"') ?? text.trim().slice(0, 200);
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
