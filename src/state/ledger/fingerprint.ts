// The pod-set fingerprint that exporters put in a NodeResourceTopology.
import xxhash from "xxhash-wasm";

const hasher = await xxhash();

export function hashOfPod(id: string): bigint {
  const slash = id.indexOf("/");
  return hasher.h64(id.slice(slash + 1), hasher.h64(id.slice(0, slash)));
}

export function fingerprintOf(hashes: readonly bigint[]): string {
  const bytes = Buffer.alloc(8 * hashes.length);
  BigUint64Array.from(hashes)
    .sort()
    .forEach((hash, index) => bytes.writeBigUInt64LE(hash, 8 * index));
  return `pfp0v001${hasher.h64Raw(bytes).toString(16).padStart(16, "0")}`;
}
