// Keeps the queues' past use in a ConfigMap, so that a restart forgives nobody's.
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { Field } from "../formats/field.js";
import { hasStatus, type KubeClient } from "../kube/client.js";
import { InputError } from "../model/errors.js";
import type { PastUse } from "../state/queues/queues.js";
import type { ClusterView } from "../state/view.js";

const [KEY, API_VERSION] = ["past-use.json", "topofit.io/v1"];
const [SAVE_MS, RETRY_MS, TIMEOUT_MS] = [60_000, 1000, 5000];

interface Surroundings {
  readonly view: ClusterView;
  readonly client: Pick<KubeClient, "namespace" | "request">;
  readonly log: Logger;
  readonly isSynced: () => boolean;
  readonly leads: () => boolean;
}

/** Every replica reads it once and then keeps its own count. The leader writes it each minute, and when it stops. */
export class PastUseStore {
  private readonly name: string;
  private readonly collection: string;
  private isLoaded = false;

  /** `lease` is `name` or `namespace/name`. */
  constructor(
    lease: string | undefined,
    private readonly around: Surroundings,
  ) {
    const [name = "", namespace = around.client.namespace] = (lease ?? "topofit").split("/").reverse();
    this.name = `${name}-past-use`;
    this.collection = `/api/v1/namespaces/${encodeURIComponent(namespace)}/configmaps`;
  }

  async run(signal: AbortSignal): Promise<void> {
    for (let isFailing = false; !signal.aborted;) {
      // Before the pods are known, all the time since the last write would count as no use.
      if (this.around.isSynced()) isFailing = !(await this.step(isFailing));
      await sleep(this.isLoaded ? SAVE_MS : RETRY_MS, undefined, { signal }).catch(() => {});
    }
  }

  /** Loads the first time, and saves from then on. Returns whether that worked. */
  async step(isQuiet = false): Promise<boolean> {
    try {
      await (this.isLoaded ? this.save() : this.load());
      return true;
    } catch (error) {
      if (!isQuiet) this.around.log.warn({ name: this.name, cause: String(error) }, "cannot keep the queues' past use");
      return false;
    }
  }

  private async load(): Promise<void> {
    const { view, log } = this.around;
    try {
      const text = new Field(await this.request("GET", this.path)).get("data").get(KEY).optionalText();
      view.apply({ type: "queues", records: { pastUse: readPastUse(new Field(JSON.parse(text ?? ""))) } });
    } catch (error) {
      if (error instanceof InputError || error instanceof SyntaxError)
        log.warn({ name: this.name, cause: error.message }, "the queues' past use cannot be read, so it starts afresh");
      else if (!hasStatus(error, 404)) throw error;
    }
    this.isLoaded = true;
  }

  private async save(): Promise<void> {
    const { pastUse } = this.around.view.queues;
    if (!pastUse || !this.around.leads()) return;
    const queues = Object.fromEntries([...pastUse.means].map(([title, mean]) => [title, Object.fromEntries(mean)]));
    const data = { [KEY]: JSON.stringify({ apiVersion: API_VERSION, kind: "PastUse", atMs: pastUse.atMs, queues }) };
    const body = { apiVersion: "v1", kind: "ConfigMap", metadata: { name: this.name }, data };
    await this.request("PUT", this.path, body).catch((error: unknown) => {
      if (hasStatus(error, 404)) return this.request("POST", this.collection, body);
      throw error;
    });
  }

  private get path(): string {
    return `${this.collection}/${encodeURIComponent(this.name)}`;
  }

  private request(method: string, path: string, body?: object): Promise<unknown> {
    return this.around.client.request(method, path, new AbortController().signal, body, TIMEOUT_MS);
  }
}

function readPastUse(stored: Field): PastUse {
  stored.get("apiVersion").choice([API_VERSION]);
  const entries = <T>(field: Field, read: (value: Field) => T): Map<string, T> =>
    new Map(Object.keys(field.mapping()).map((key) => [key, read(field.get(key))]));
  return {
    atMs: stored.get("atMs").number(),
    means: entries(stored.get("queues"), (mean) => entries(mean, (amount) => amount.number())),
  };
}
