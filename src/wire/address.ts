import { BlockList, isIP } from "node:net";
import { InputError } from "../model/errors.js";

export interface Address {
  readonly text: string;
  readonly host: string;
  readonly port: number;
  readonly isLoopback: boolean;
}

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet("127.0.0.0", 8);
LOOPBACK.addAddress("::1", "ipv6");

export function parseAddress(text: string, flag: string): Address {
  const [, bracketed, plain, port] = /^(?:\[([\da-fA-F:.]+)\]|([\w.-]+)):(\d{1,5})$/.exec(text) ?? [];
  const host = bracketed ?? plain;
  if (host === undefined || Number(port) > 65535) throw new InputError(`${flag}: expected HOST:PORT, found "${text}"`);
  const isLoopback =
    host === "localhost" || (isIP(host) !== 0 && LOOPBACK.check(host, isIP(host) === 6 ? "ipv6" : "ipv4"));
  return { text, host, port: Number(port), isLoopback };
}
