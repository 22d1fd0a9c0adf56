// The two sockets: gRPC with health and reflection, and HTTP for probes and metrics.
import { once } from "node:events";
import { createServer, type Server as HttpServer } from "node:http";
import type { AddressInfo } from "node:net";
import { Server, type ServerCredentials } from "@grpc/grpc-js";
import type { HealthImplementation } from "grpc-health-check";
import { type PlacementServiceServer, PlacementServiceService } from "../generated/topofit/v1/service.js";
import { UnreachableError } from "../model/errors.js";
import type { Address } from "../wire/address.js";
import { MAX_MESSAGE_BYTES } from "../wire/limits.js";
import type { Metrics } from "./metrics.js";
import { reflection } from "./reflection.js";

export const SERVICE_NAME = "topofit.v1.PlacementService";

export async function listenForGrpc(
  address: Address,
  credentials: ServerCredentials,
  handlers: PlacementServiceServer,
  health: HealthImplementation,
): Promise<{ server: Server; port: number }> {
  const server = new Server({
    "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
    "grpc.max_concurrent_streams": 1024,
    // In MB. Node's own cap of 10 has made long-lived connections refuse every call.
    "grpc-node.max_session_memory": 4096,
    "grpc.keepalive_time_ms": 30_000,
    "grpc.enable_channelz": 0,
  });
  server.addService(PlacementServiceService, handlers);
  health.addToServer(server);
  reflection().addToServer(server);
  const port = await new Promise<number>((resolve, reject) =>
    server.bindAsync(address.text, credentials, (error, bound) =>
      error ? reject(cannotListen(address, error)) : resolve(bound),
    ),
  );
  return { server, port };
}

/** A probe's path answers 200 while its check holds, and 503 otherwise. */
export async function listenForHttp(
  address: Address,
  probes: ReadonlyMap<string, () => boolean>,
  { registry }: Metrics,
): Promise<{ server: HttpServer; port: number }> {
  const server = createServer((request, response) => {
    const path = request.url?.split("?")[0] ?? "";
    const probe = probes.get(path);
    if (probe) response.writeHead(probe() ? 200 : 503).end();
    else if (path !== "/metrics") response.writeHead(404).end();
    else
      registry.metrics().then(
        (text) => response.setHeader("content-type", registry.contentType).end(text),
        () => response.writeHead(500).end(),
      );
  });
  await once(server.listen(address.port, address.host), "listening").catch((error: Error) =>
    Promise.reject(cannotListen(address, error)),
  );
  return { server, port: (server.address() as AddressInfo).port };
}

function cannotListen({ text }: Address, { message }: Error): Error {
  return new UnreachableError(`cannot listen on ${text}: ${message}`);
}
