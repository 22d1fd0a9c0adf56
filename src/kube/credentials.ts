// Credentials that rotate: token files and exec plugins, by client-go's rules. The client library tells a plugin
// nothing, hides its prompts, and runs it again for every request unless its credential has an expiry.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { text } from "node:stream/consumers";
import { isatty } from "node:tty";
import { Field } from "../formats/field.js";
import type { Cluster, Context, ExecPlugin } from "./context.js";

const TOKEN_FILE_MS = 60_000;

export interface Credential {
  readonly token: string | undefined;
  /** In PEM, as is `key`. */
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
  readonly expiresMs: number;
}

/** Keeps a credential until it expires or is refused. Requests that overlap share one renewal. */
export class Credentials {
  private current: Credential | undefined;
  private renewal: Promise<Credential> | undefined;

  constructor(private readonly context: Context) {}

  async get(): Promise<Credential> {
    if (this.current && Date.now() < this.current.expiresMs) return this.current;
    this.renewal ??= this.renew()
      .then((credential) => (this.current = credential))
      .finally(() => (this.renewal = undefined));
    return this.renewal;
  }

  refused(credential: Credential): void {
    if (this.current === credential) this.current = { ...credential, expiresMs: 0 };
  }

  private async renew(): Promise<Credential> {
    const { cluster, user } = this.context;
    if (user.tokenFile) {
      // While the file is being replaced, the last token still serves.
      const last = this.current?.token ?? user.token;
      const token = await readFile(user.tokenFile, "utf8").catch((error: Error) => last ?? Promise.reject(error));
      return { token: token.trim() || last, expiresMs: Date.now() + TOKEN_FILE_MS };
    }
    const isIdentified = user.token ?? user.username ?? user.certFile ?? user.certData;
    return user.exec && !isIdentified ? runPlugin(user.exec, cluster) : { token: user.token, expiresMs: Infinity };
  }
}

async function runPlugin(plugin: ExecPlugin, cluster: Cluster): Promise<Credential> {
  const { apiVersion, command, interactiveMode, installHint } = plugin;
  const failure = (cause: string): Error => new Error(`the credential plugin ${command} ${cause}`);
  const interactive = interactiveMode !== "Never" && isatty(0);
  if (interactiveMode === "Always" && !interactive) throw failure("needs a terminal on standard input");
  const spec = { interactive, cluster: plugin.provideClusterInfo ? await clusterInfo(cluster) : undefined };
  const info = JSON.stringify({ kind: "ExecCredential", apiVersion, spec });
  const child = spawn(command, plugin.args, {
    env: { ...process.env, ...plugin.env, KUBERNETES_EXEC_INFO: info },
    stdio: [interactive ? "inherit" : "ignore", "pipe", "inherit"],
  });
  const [output] = await Promise.all([text(child.stdout), once(child, "close")]).catch(
    (error: NodeJS.ErrnoException) => {
      const hint = installHint ? `. ${installHint.trim().replace(/\s+/g, " ")}` : "";
      throw failure(error.code === "ENOENT" ? `is not installed${hint}` : `cannot be run: ${error.message}`);
    },
  );
  if (child.exitCode !== 0) throw failure(`failed with ${child.signalCode ?? `exit status ${child.exitCode}`}`);
  try {
    return readCredential(new Field(JSON.parse(output)), apiVersion);
  } catch (error) {
    // The message of a syntax error quotes the output, which may be a token.
    throw failure(
      `printed no ExecCredential: ${error instanceof SyntaxError ? "invalid JSON" : (error as Error).message}`,
    );
  }
}

async function clusterInfo(cluster: Cluster): Promise<object> {
  return {
    server: cluster.server,
    "tls-server-name": cluster.tlsServerName,
    "insecure-skip-tls-verify": cluster.skipTLSVerify || undefined,
    "certificate-authority-data": cluster.caData ?? (cluster.caFile && (await readFile(cluster.caFile, "base64"))),
    "proxy-url": cluster.proxyUrl,
    config: cluster.execConfig ?? null,
  };
}

function readCredential(answer: Field, apiVersion: string): Credential {
  answer.get("apiVersion").optionalChoice([apiVersion]);
  const status = answer.get("status");
  const [token, cert, key] = ["token", "clientCertificateData", "clientKeyData"].map((name) =>
    status.get(name).optionalName(),
  );
  if (!cert !== !key || !(token ?? cert)) status.fail("expected a token, or a certificate and its key");
  return { token, cert, key, expiresMs: status.get("expirationTimestamp").timeMs() ?? Infinity };
}
