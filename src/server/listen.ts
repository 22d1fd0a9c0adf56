// The gRPC socket, with health and reflection.
import { Server, type ServerCredentials } from "@grpc/grpc-js";
import type { HealthImplementation } from "grpc-health-check";
import { type PlacementServiceServer, PlacementServiceService } from "../generated/topofit/v1/service.js";
import { cannotListen } from "../process/http.js";
import type { Address } from "../wire/address.js";
import { MAX_MESSAGE_BYTES } from "../wire/limits.js";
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
