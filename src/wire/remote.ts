// The dry runs, answered by a running service.
import { type CallOptions, Metadata, type ServiceError, status } from "@grpc/grpc-js";
import type { CapacityResult } from "../queries/capacity.js";
import type { DefragResult } from "../queries/defrag.js";
import type { DrainResult } from "../queries/drain.js";
import type { Explanation } from "../queries/explain.js";
import type { QueueResult } from "../queries/queue.js";
import type { PlaceResult } from "../model/results.js";
import { checkCount, checkSettings } from "../model/settings.js";
import { isMapping } from "../formats/field.js";
import { readDocuments } from "../formats/text/document.js";
import { type Source, sourcesAt } from "../formats/text/sources.js";
import { type File, PlacementServiceClient, type Scenario } from "../generated/topofit/v1/service.js";
import type * as v1 from "../generated/topofit/v1/service.js";
import { InputError, UnreachableError } from "../model/errors.js";
import type {
  CapacityOptions,
  DefragOptions,
  DrainOptions,
  ExplainOptions,
  Input,
  Options,
  PlaceOptions,
} from "../topofit.js";
import { parseAddress } from "./address.js";
import { MAX_MESSAGE_BYTES } from "./limits.js";
import { capacityFromWire, explanationFromWire, movesFromWire, queuesFromWire, resultFromWire } from "./results.js";
import { scenarioOf, selectionOf } from "./scenario.js";
import { clientCredentials, type ClientTls } from "./tls.js";

const TIMEOUT_MS = 600_000;

export class Remote {
  private readonly client: PlacementServiceClient;

  constructor(
    private readonly server: string,
    tls: ClientTls,
  ) {
    const credentials = clientCredentials(parseAddress(server, "--server"), tls);
    this.client = new PlacementServiceClient(server, credentials, { "grpc.max_receive_message_length": -1 });
  }

  async place(input: Input, options: PlaceOptions): Promise<PlaceResult> {
    const request = { scenario: await scenarioFor(input, options), preempt: options.preempt ?? false };
    return resultFromWire(await this.call((...rest) => this.client.preview(request, ...rest)));
  }

  async explain(name: string, input: Input, options: ExplainOptions): Promise<Explanation> {
    const request = { name, scenario: await scenarioFor(input, options), preempt: options.preempt ?? false };
    return explanationFromWire(await this.call((...rest) => this.client.explain(request, ...rest)));
  }

  async capacity(input: Input, options: CapacityOptions): Promise<CapacityResult> {
    checkCount("maxCopies", options.maxCopies, 1, 2 ** 31);
    const request = { scenario: await scenarioFor(input, options), maxCopies: options.maxCopies, by: options.by };
    return capacityFromWire(await this.call((...rest) => this.client.capacity(request, ...rest)));
  }

  async queue(input: Input, options: Options): Promise<QueueResult> {
    const request = { scenario: await scenarioFor(input, options) };
    return queuesFromWire(await this.call((...rest) => this.client.queue(request, ...rest)));
  }

  async defrag(input: Input, options: DefragOptions): Promise<DefragResult> {
    checkCount("maxMoves", options.maxMoves, 0, 2 ** 31);
    const request = { scenario: await scenarioFor(input, options), maxMoves: options.maxMoves, free: options.free };
    return movesFromWire<DefragResult>(
      await this.call<v1.DefragResponse>((...rest) => this.client.defrag(request, ...rest)),
    );
  }

  async drain(input: Input, options: DrainOptions): Promise<DrainResult> {
    const { nodes = [], cheapest } = options;
    const request = { scenario: await scenarioFor(input, options), nodes: nodes.map(selectionOf), cheapest };
    return movesFromWire<DrainResult>(
      await this.call<v1.DrainResponse>((...rest) => this.client.drain(request, ...rest)),
    );
  }

  close(): void {
    this.client.close();
  }

  private call<T>(
    send: (metadata: Metadata, options: CallOptions, done: (error: ServiceError | null, response: T) => void) => void,
  ): Promise<T> {
    return new Promise((resolve, reject) =>
      send(new Metadata(), { deadline: Date.now() + TIMEOUT_MS }, (error, response) => {
        if (!error) resolve(response);
        else if (error.code === status.INVALID_ARGUMENT) reject(new InputError(error.details));
        else
          reject(
            new UnreachableError(
              `${this.server}: ${status[error.code]}: ${error.details.replace(/ Resolution note: $/, "")}`,
            ),
          );
      }),
    );
  }
}

async function scenarioFor({ paths = [], namespace }: Input, options: Options): Promise<Scenario> {
  checkSettings(options);
  for (const { like, count } of options.addNodes ?? []) checkCount(`the copies of ${like}`, count, 1, 2 ** 31);
  const files: File[] = [];
  let bytes = 0;
  for (const path of paths) {
    for (const source of await sourcesAt(path)) {
      const value = await contentOf(source, namespace);
      bytes += value.length;
      if (bytes >= MAX_MESSAGE_BYTES)
        throw new InputError(`${source.name}: a service takes at most ${MAX_MESSAGE_BYTES / 2 ** 20} MiB of files`);
      files.push({ name: source.name, content: { $case: "data", value }, lenient: source.foundInFolder });
    }
  }
  return scenarioOf(files, options);
}

/** A service knows only the namespace `default`, so another one is written into the objects that name none. */
async function contentOf(source: Source, namespace: string | undefined): Promise<Buffer> {
  try {
    const bytes = await source.read();
    if (!namespace || bytes.length >= MAX_MESSAGE_BYTES) return bytes;
    const lines: string[] = [];
    for await (const { value, items } of readDocuments(bytes)) {
      const listed = items && [...items].flat();
      const whole = !listed ? value : isMapping(value) ? { ...value, items: listed } : listed;
      if (whole !== null) lines.push(JSON.stringify(inNamespace(whole, namespace)));
    }
    return Buffer.from(lines.join("\n---\n"));
  } catch (error) {
    throw error instanceof InputError ? new InputError(`${source.name}: ${error.message}`) : error;
  }
}

function inNamespace(value: unknown, namespace: string): unknown {
  if (Array.isArray(value)) return value.map((item: unknown) => inNamespace(item, namespace));
  if (!isMapping(value)) return value;
  const { items, metadata } = value;
  if (Array.isArray(items)) return { ...value, items: inNamespace(items, namespace) };
  return isMapping(metadata) && !metadata["namespace"] ? { ...value, metadata: { ...metadata, namespace } } : value;
}
