import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { createSecureContext } from "node:tls";
import { ChannelCredentials, experimental, ServerCredentials } from "@grpc/grpc-js";
import { InputError } from "../model/errors.js";
import type { Address } from "./address.js";

/** Paths of PEM files. */
export interface Identity {
  readonly tlsCert?: string | undefined;
  readonly tlsKey?: string | undefined;
}

export interface ServerTls extends Identity {
  readonly tlsClientCa?: string | undefined;
  readonly allowUnauthenticated?: boolean | undefined;
}

export interface ClientTls extends Identity {
  readonly tlsCa?: string | undefined;
  readonly plaintext?: boolean | undefined;
}

const RELOAD_MS = 2000;

export function serverCredentials(address: Address, tls: ServerTls): ServerCredentials {
  const { tlsCert: certificateFile, tlsKey: privateKeyFile, tlsClientCa, allowUnauthenticated } = tls;
  if (!address.isLoopback && tlsClientCa === undefined && !allowUnauthenticated) {
    throw new InputError(
      `anyone who can reach ${address.text} could hold the cluster's room; give --tls-client-ca, or --allow-unauthenticated`,
    );
  }
  if (!readIdentity(tls)) {
    if (tlsClientCa !== undefined) throw new InputError("--tls-client-ca needs --tls-cert and --tls-key");
    return ServerCredentials.createInsecure();
  }
  readAuthority(tlsClientCa, "--tls-client-ca");
  // The provider wants an authority even when no client is asked for a certificate.
  const files = new experimental.FileWatcherCertificateProvider({
    certificateFile,
    privateKeyFile,
    caCertificateFile: tlsClientCa ?? certificateFile,
    refreshIntervalMs: RELOAD_MS,
  });
  return experimental.createCertificateProviderServerCredentials(files, files, tlsClientCa !== undefined);
}

/** TLS unless the server is on loopback and no certificate is given, or plain text is asked for. */
export function clientCredentials(address: Address, tls: ClientTls): ChannelCredentials {
  const [identity, authority] = [readIdentity(tls), readAuthority(tls.tlsCa, "--tls-ca")];
  if (tls.plaintext && (identity || authority)) throw new InputError("--plaintext cannot go with certificates");
  if (tls.plaintext || (address.isLoopback && !identity && !authority)) return ChannelCredentials.createInsecure();
  return ChannelCredentials.createSsl(authority, identity?.key, identity?.cert);
}

function readIdentity({ tlsCert, tlsKey }: Identity): { cert: Buffer; key: Buffer } | undefined {
  if (tlsCert === undefined && tlsKey === undefined) return undefined;
  if (tlsCert === undefined || tlsKey === undefined) throw new InputError("--tls-cert and --tls-key go together");
  return checked("--tls-cert and --tls-key", () => {
    const identity = { cert: readFileSync(tlsCert), key: readFileSync(tlsKey) };
    createSecureContext(identity);
    return identity;
  });
}

function readAuthority(file: string | undefined, flag: string): Buffer | undefined {
  if (file === undefined) return undefined;
  return checked(flag, () => {
    const pem = readFileSync(file);
    new X509Certificate(pem);
    return pem;
  });
}

function checked<T>(flags: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw new InputError(`${flags}: ${error instanceof Error ? error.message : String(error)}`);
  }
}
