// A key is not reconciled again before the caches show what was written for it, or it would be written twice.
import { type ApiObject, idOf } from "../kube/objects.js";
import type { Cache } from "./cache.js";
import type { Clock } from "./clock.js";

/** Writes are conditional and names are fixed, so going on after the timeout costs conflicts and no harm. */
const EXPECTATIONS_TIMEOUT_MS = 10_000;

export class Expectations {
  /** Expectations are kept by UID, so that another object of the same name neither meets nor blocks one. */
  private readonly pending = new Map<string, { readonly cache: Cache; readonly isMet: () => boolean }>();

  written(cache: Cache, object: ApiObject): void {
    const { uid = "", resourceVersion } = object.metadata;
    // The watch passes this version even if the object is deleted again at once.
    this.pending.set(uid, { cache, isMet: () => cache.version >= Number(resourceVersion) });
  }

  deleted(cache: Cache, object: ApiObject): void {
    const { uid = "" } = object.metadata;
    const isMet = (): boolean => {
      const seen = cache.get(idOf(object))?.metadata;
      return seen?.uid !== uid || seen.deletionTimestamp !== undefined;
    };
    this.pending.set(uid, { cache, isMet });
  }

  async met(clock: Clock): Promise<void> {
    const endMs = clock.now() + EXPECTATIONS_TIMEOUT_MS;
    for (const { cache, isMet } of this.pending.values()) {
      if (isMet()) continue;
      await new Promise<void>((resolve) => {
        const finish = (): void => {
          cache.onProgress.delete(check);
          cancel();
          resolve();
        };
        const check = (): void => void (isMet() && finish());
        const cancel = clock.after(endMs - clock.now(), finish);
        cache.onProgress.add(check);
      });
    }
  }
}
