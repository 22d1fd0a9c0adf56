// The live map. It has a port of its own, since it names every tenant's workloads and metrics are open to the cluster.
import { createServer, type Server } from "node:http";
import { listenOn } from "../process/http.js";
import { type Address, parseAddress } from "../wire/address.js";
import { Latest } from "./latest.js";

const FRESH_MS = 2000;
const TEXT = { "content-type": "text/plain; charset=utf-8" };
const PAGE = { "content-type": "text/html; charset=utf-8", "cache-control": "no-store", "x-frame-options": "DENY" };

/** A port alone is on loopback. */
export function mapAddressOf(text: string): Address {
  return parseAddress(/^\d+$/.test(text) ? `127.0.0.1:${text}` : text, "--map-listen");
}

export async function listenForMap(
  address: Address,
  draw: () => Promise<string>,
): Promise<{ server: Server; port: number }> {
  const latest = new Latest(async () => Buffer.from(await draw()), FRESH_MS);
  const server = createServer(({ url = "", headers: { host = "" } }, response) => {
    // Otherwise a web site could point its own name at loopback, and read the page through a visitor's browser.
    if (address.isLoopback && !isLoopback(host)) response.writeHead(403, TEXT).end("Open the map as localhost.\n");
    else if (url.split("?")[0] !== "/") response.writeHead(404).end();
    else
      latest.get().then(
        (page) => response.writeHead(200, PAGE).end(page),
        (error: Error) => response.writeHead(503, TEXT).end(`The map cannot be drawn now: ${error.message}\n`),
      );
  });
  return { server, port: await listenOn(server, address) };
}

function isLoopback(host: string): boolean {
  try {
    return parseAddress(`${host.replace(/:\d+$/, "")}:0`, "Host").isLoopback;
  } catch {
    return false;
  }
}
