// A lasting connection to whichever replica of the service leads.
import { setTimeout as sleep } from "node:timers/promises";
import { Metadata, type ServiceError, status } from "@grpc/grpc-js";
import type { Logger } from "pino";
import type { AdvanceMovesRequest, AdvanceMovesResponse } from "../generated/topofit/v1/moves.js";
import * as v1 from "../generated/topofit/v1/service.js";
import { at } from "../model/collections.js";
import { type Address, parseAddress } from "./address.js";
import { clientCredentials, type ClientTls } from "./tls.js";

/** Well within a new leader's grace period. */
const REDIAL_MS = 200;
const [CONNECT_TIMEOUT_MS, CALL_TIMEOUT_MS] = [5000, 30_000];

export interface Calls {
  place: [v1.PlaceRequest, v1.PlaceResponse];
  confirm: [v1.ConfirmRequest, v1.ConfirmResponse];
  release: [v1.ReleaseRequest, v1.ReleaseResponse];
  checkGang: [v1.CheckGangRequest, v1.CheckGangResponse];
  advanceMoves: [AdvanceMovesRequest, AdvanceMovesResponse];
}

export interface Link {
  /** The leader's; undefined while there is none to talk to. */
  readonly epoch: string | undefined;
  /** Also called, with `everything`, when the epoch changes. */
  onNews: (news: v1.WatchResponse) => void;
  /** Rejects with an error that has a gRPC status `code`. */
  call<M extends keyof Calls>(method: M, request: Calls[M][0]): Promise<Calls[M][1]>;
}

export class GrpcLink implements Link {
  epoch: string | undefined;
  onNews: Link["onNews"] = () => {};
  private client: v1.PlacementServiceClient | undefined;
  private readonly servers: readonly Address[];

  /** `servers` are separated by commas. */
  constructor(
    servers: string,
    private readonly tls: ClientTls,
    private readonly log: Logger,
  ) {
    this.servers = servers.split(",").map((server) => parseAddress(server.trim(), "--server"));
    clientCredentials(at(this.servers, 0), tls);
  }

  call<M extends keyof Calls>(method: M, request: Calls[M][0]): Promise<Calls[M][1]> {
    const { client } = this;
    return new Promise((resolve, reject) => {
      if (!client) return reject(Object.assign(new Error("not connected"), { code: status.UNAVAILABLE }));
      const done = (error: ServiceError | null, response: Calls[M][1]): void =>
        error ? reject(error) : resolve(response);
      Reflect.apply(client[method], client, [
        request,
        new Metadata(),
        { deadline: Date.now() + CALL_TIMEOUT_MS },
        done,
      ]);
    });
  }

  async run(signal: AbortSignal): Promise<void> {
    for (let attempt = 0; !signal.aborted; attempt++) {
      const server = at(this.servers, attempt % this.servers.length);
      const cause = await this.follow(server, signal).catch(String);
      if ((this.epoch !== undefined || attempt === 0) && !signal.aborted)
        this.log.warn({ server: server.text, cause }, "gated pods wait until the service answers");
      const wasUp = this.epoch !== undefined;
      [this.client, this.epoch] = [undefined, undefined];
      if (wasUp) this.onNews({ nodes: [], groups: [], lostReservations: [], everything: true, standing: undefined });
      await sleep(REDIAL_MS / this.servers.length, undefined, { signal }).catch(() => {});
    }
  }

  /** Returns why the server is of no more use. */
  private async follow(server: Address, signal: AbortSignal): Promise<string> {
    // A connection of its own, so that a load balancer may pick another replica and renewed certificates are read.
    const client = new v1.PlacementServiceClient(server.text, clientCredentials(server, this.tls), {
      "grpc.max_receive_message_length": -1,
      "grpc.use_local_subchannel_pool": 1,
      "grpc.keepalive_time_ms": 5000,
      "grpc.keepalive_timeout_ms": 5000,
      "grpc.enable_channelz": 0,
    });
    const stream = client.watch({}).on("error", () => {});
    const cancel = (): void => stream.cancel();
    const silent = setTimeout(cancel, CONNECT_TIMEOUT_MS);
    signal.addEventListener("abort", cancel);
    try {
      for await (const news of stream as AsyncIterable<v1.WatchResponse>) {
        clearTimeout(silent);
        const epoch = news.standing?.epoch ?? this.epoch;
        if (!epoch || epoch !== (this.epoch ?? epoch)) return "it does not lead, or its caches are not in step";
        if (this.epoch === undefined) this.log.info({ server: server.text, epoch }, "connected to the service");
        [this.client, this.epoch] = [client, epoch];
        this.onNews(news);
      }
      return "it is shutting down";
    } finally {
      clearTimeout(silent);
      signal.removeEventListener("abort", cancel);
      cancel();
      client.close();
    }
  }
}
