// A kubeconfig's cluster and user entries, as plain data with absolute paths.
import path from "node:path";
import type { Field } from "../formats/field.js";

const EXEC_EXTENSION = "client.authentication.k8s.io/exec";

export interface Context {
  /** For messages. */
  readonly name: string;
  readonly namespace: string;
  readonly cluster: Cluster;
  readonly user: User;
}

/** The fields are named as the client library names them. */
export interface Cluster {
  readonly server: string;
  readonly caFile?: string | undefined;
  readonly caData?: string | undefined;
  readonly skipTLSVerify: boolean;
  readonly tlsServerName?: string | undefined;
  readonly proxyUrl?: string | undefined;
  /** What the cluster's entry has to tell an exec plugin. */
  readonly execConfig?: unknown;
}

export interface User {
  readonly token?: string | undefined;
  readonly tokenFile?: string | undefined;
  readonly certFile?: string | undefined;
  readonly certData?: string | undefined;
  readonly keyFile?: string | undefined;
  readonly keyData?: string | undefined;
  readonly username?: string | undefined;
  readonly password?: string | undefined;
  readonly authProvider?: unknown;
  readonly exec?: ExecPlugin | undefined;
  /** The `Impersonate-*` headers. */
  readonly impersonation?: Readonly<Record<string, string[]>>;
}

export interface ExecPlugin {
  readonly apiVersion: string;
  readonly command: string;
  readonly args: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly installHint: string | undefined;
  readonly provideClusterInfo: boolean;
  readonly interactiveMode: "Never" | "IfAvailable" | "Always";
}

export function readCluster(entry: Field, folder: string): Cluster {
  const given = entry.get("server").name();
  const server = (given.includes("://") ? given : `http://${given}`).replace(/\/+$/, "");
  if (!URL.canParse(server) || !/^https?:/.test(server)) entry.get("server").expected("an https:// or http:// URL");
  const extensions = entry.get("extensions").items();
  return {
    server,
    caFile: fileAt(entry.get("certificate-authority"), folder),
    caData: entry.get("certificate-authority-data").optionalName(),
    skipTLSVerify: entry.get("insecure-skip-tls-verify").flag(),
    tlsServerName: entry.get("tls-server-name").optionalName(),
    proxyUrl: entry.get("proxy-url").optionalName(),
    execConfig: extensions.find((item) => item.get("name").value === EXEC_EXTENSION)?.get("extension").value,
  };
}

export function readUser(entry: Field, folder: string): User {
  return {
    token: entry.get("token").optionalName(),
    // `token-file` is the client library's spelling.
    tokenFile: fileAt(entry.get("tokenFile"), folder) ?? fileAt(entry.get("token-file"), folder),
    certFile: fileAt(entry.get("client-certificate"), folder),
    certData: entry.get("client-certificate-data").optionalName(),
    keyFile: fileAt(entry.get("client-key"), folder),
    keyData: entry.get("client-key-data").optionalName(),
    username: entry.get("username").optionalName(),
    password: entry.get("password").optionalText() ?? "",
    authProvider: entry.get("auth-provider").value,
    exec: entry.get("exec").present ? readExecPlugin(entry.get("exec"), folder) : undefined,
    impersonation: readImpersonation(entry),
  };
}

function readExecPlugin(exec: Field, folder: string): ExecPlugin {
  const command = exec.get("command").name();
  const variables = exec.get("env").items();
  return {
    apiVersion: exec.get("apiVersion").name(),
    // A bare name is looked up in PATH.
    command: path.basename(command) === command ? command : path.resolve(folder, command),
    args: exec.get("args").texts(),
    env: Object.fromEntries(variables.map((item) => [item.get("name").name(), item.get("value").optionalText() ?? ""])),
    installHint: exec.get("installHint").optionalName(),
    provideClusterInfo: exec.get("provideClusterInfo").flag(),
    interactiveMode: exec.get("interactiveMode").optionalChoice(["Never", "IfAvailable", "Always"]) ?? "IfAvailable",
  };
}

function readImpersonation(entry: Field): Record<string, string[]> {
  const [uid, extra] = [entry.get("as-uid").optionalName(), entry.get("as-user-extra")];
  const details: [string, string[]][] = [
    ["Impersonate-Uid", uid ? [uid] : []],
    ["Impersonate-Group", entry.get("as-groups").texts()],
  ];
  for (const key in extra.mapping())
    details.push([`Impersonate-Extra-${encodeURIComponent(key)}`, extra.get(key).texts()]);
  const given = details.filter(([, values]) => values.length > 0);
  // Groups without a user are an error, not ignored: the request would go out with the user's full rights.
  const user = given.length > 0 ? entry.get("as").name() : entry.get("as").optionalName();
  if (user === undefined) return {};
  // Node writes headers as Latin-1, and the API server reads them as UTF-8.
  const onWire = (value: string): string => Buffer.from(value).toString("latin1");
  given.push(["Impersonate-User", [user]]);
  return Object.fromEntries(given.map(([header, values]) => [header, values.map(onWire)]));
}

function fileAt(field: Field, folder: string): string | undefined {
  const file = field.optionalName();
  return file && path.resolve(folder, file);
}
