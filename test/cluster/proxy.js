import { once } from "node:events";
import { connect, createServer } from "node:net";

/** A TCP relay on loopback that can be slow, go silent or go away, as a network does. */
export class Proxy {
  delayMs = 0;
  refusing = false;
  isSilent = false;
  links = new Set();

  async start(targetPort) {
    this.server = createServer((client) => {
      if (this.refusing) return client.destroy();
      const link = { sockets: [client, connect(targetPort, "127.0.0.1")], silent: this.isSilent };
      this.links.add(link);
      for (const [from, to] of [link.sockets, link.sockets.toReversed()]) {
        // One chain for each direction keeps the order when the delay changes.
        let passed = Promise.resolve();
        const pass = (act) => {
          const due = new Promise((resolve) => setTimeout(resolve, this.delayMs));
          passed = passed.then(() => due).then(() => link.silent || act());
        };
        from.on("data", (data) => pass(() => to.write(data))).on("error", () => {});
        from.on("close", () => pass(() => (to.end(), this.links.delete(link))));
      }
    });
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    this.port = this.server.address().port;
    return this;
  }

  /** Open connections, and those made until `meanwhile` ends, stay open and never carry another byte. */
  async silence(meanwhile) {
    for (const link of this.links) link.silent = true;
    this.isSilent = true;
    await meanwhile().finally(() => (this.isSilent = false));
  }

  cut() {
    for (const { sockets } of this.links) for (const socket of sockets) socket.destroy();
    this.links.clear();
  }

  stop() {
    this.cut();
    this.server.close();
  }
}
