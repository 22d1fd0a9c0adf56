// The webhook's certificate: self-signed, shared by the replicas through a Secret, and renewed well before it ends.
import { X509Certificate } from "node:crypto";
import { generate } from "selfsigned";
import { hasStatus, type KubeClient } from "../../kube/client.js";
import { apiKind, type ApiKind, type ApiObject, collectionPath, objectPath, SECRET } from "../../kube/objects.js";

const CONFIGURATIONS = ["Mutating", "Validating"].map((type) =>
  apiKind("admissionregistration.k8s.io/v1", `${type}WebhookConfiguration`),
);
const DAY_MS = 86_400_000;
const [LIFETIME_MS, RENEW_BEFORE_MS] = [365 * DAY_MS, 120 * DAY_MS];

interface Secret extends ApiObject {
  readonly data?: Readonly<Record<string, string>>;
}

interface Configuration extends ApiObject {
  readonly webhooks?: readonly { readonly clientConfig: { readonly caBundle?: string } }[];
}

export interface Credentials {
  readonly cert: string;
  readonly key: string;
}

/** `name` is that of the Service, the Secret and the webhook configurations alike. */
export class Certificate {
  constructor(
    private readonly client: Pick<KubeClient, "request">,
    private readonly namespace: string,
    private readonly name: string,
    private readonly signal: AbortSignal,
  ) {}

  /** `isTrusted` is false if the API server was told of it only just now. Of replicas that race, one fails with 409. */
  async ensure(nowMs: number): Promise<Credentials & { isTrusted: boolean }> {
    let secret = await this.get<Secret>(SECRET, this.namespace);
    if (!this.isUsable(fileOf(secret, "tls.crt"), nowMs)) secret = await this.renew(secret, nowMs);
    const caBundle = secret?.data?.["ca.crt"];
    let isTrusted = true;
    for (const kind of CONFIGURATIONS) {
      const configuration = await this.get<Configuration>(kind, undefined);
      if (!configuration?.webhooks?.some(({ clientConfig }) => clientConfig.caBundle !== caBundle)) continue;
      const webhooks = configuration.webhooks.map((hook) => ({
        ...hook,
        clientConfig: { ...hook.clientConfig, caBundle },
      }));
      await this.patch(kind, configuration, { webhooks });
      isTrusted = false;
    }
    return { cert: fileOf(secret, "tls.crt"), key: fileOf(secret, "tls.key"), isTrusted };
  }

  private get host(): string {
    return `${this.name}.${this.namespace}.svc`;
  }

  private isUsable(pem: string, nowMs: number): boolean {
    try {
      const certificate = new X509Certificate(pem);
      return (
        certificate.checkHost(this.host) !== undefined && Date.parse(certificate.validTo) - nowMs > RENEW_BEFORE_MS
      );
    } catch {
      return false;
    }
  }

  private async renew(secret: Secret | undefined, nowMs: number): Promise<Secret> {
    const made = await generate([{ name: "commonName", value: this.name }], {
      keyType: "ec",
      algorithm: "sha256",
      // The API server's clock may be behind.
      notBeforeDate: new Date(nowMs - DAY_MS),
      notAfterDate: new Date(nowMs + LIFETIME_MS),
      extensions: [
        { name: "basicConstraints", cA: false },
        { name: "extKeyUsage", serverAuth: true },
        { name: "subjectAltName", altNames: [{ type: 2, value: this.host }] },
      ],
    });
    // Other replicas serve the old one until they next look.
    const files = {
      "tls.crt": made.cert,
      "tls.key": made.private,
      "ca.crt": `${made.cert}\n${fileOf(secret, "tls.crt")}`,
    };
    const data = Object.fromEntries(
      Object.entries(files).map(([name, text]) => [name, Buffer.from(text).toString("base64")]),
    );
    if (secret) return (await this.patch(SECRET, secret, { data })) as Secret;
    const fresh = { metadata: { name: this.name }, data };
    return (await this.client.request("POST", collectionPath(SECRET, this.namespace), this.signal, fresh)) as Secret;
  }

  private async get<T>(kind: ApiKind, namespace: string | undefined): Promise<T | undefined> {
    try {
      return (await this.client.request("GET", objectPath(kind, { namespace, name: this.name }), this.signal)) as T;
    } catch (error) {
      if (hasStatus(error, 404)) return undefined;
      throw error;
    }
  }

  private patch(kind: ApiKind, { metadata }: ApiObject, change: object): Promise<unknown> {
    const body = { ...change, metadata: { resourceVersion: metadata.resourceVersion } };
    return this.client.request("PATCH", objectPath(kind, metadata), this.signal, body);
  }
}

function fileOf(secret: Secret | undefined, name: string): string {
  return Buffer.from(secret?.data?.[name] ?? "", "base64").toString();
}
