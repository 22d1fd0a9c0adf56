// Probes and metrics.
import { once } from "node:events";
import { createServer, type Server as HttpServer } from "node:http";
import type { AddressInfo, Server } from "node:net";
import { UnreachableError } from "../model/errors.js";
import type { Address } from "../wire/address.js";
import type { MetricSet } from "./metrics.js";

/** A probe's path answers 200 while its check holds, and 503 otherwise. */
export async function listenForHttp(
  address: Address,
  probes: ReadonlyMap<string, () => boolean>,
  { registry }: MetricSet,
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
  return { server, port: await listenOn(server, address) };
}

/** Returns the port. */
export async function listenOn(server: Server, address: Address): Promise<number> {
  await once(server.listen(address.port, address.host), "listening").catch((error: Error) =>
    Promise.reject(cannotListen(address, error)),
  );
  return (server.address() as AddressInfo).port;
}

export function cannotListen({ text }: Address, { message }: Error): Error {
  return new UnreachableError(`cannot listen on ${text}: ${message}`);
}
