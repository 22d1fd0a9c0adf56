// As much of an API server as the controllers use. A real one is too slow for thousands of histories, and cannot be
// made to repeat one.
import { ApiError } from "../../dist/kube/client.js";
import { idOf, timestamp } from "../../dist/kube/objects.js";

const isMapping = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

function merged(target, patch) {
  if (!isMapping(patch)) return patch;
  const result = isMapping(target) ? { ...target } : {};
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete result[key];
    else result[key] = merged(result[key], value);
  }
  return result;
}

export class Api {
  version = 0;
  /** By kind, then id. */
  stores = new Map();
  watches = new Set();
  observers = [];

  constructor(time) {
    this.time = time;
  }

  store(kind) {
    return this.stores.get(kind) ?? this.stores.set(kind, new Map()).get(kind);
  }

  list = (kind) => [...this.store(kind).values()];

  create(object) {
    if (this.store(object.kind).has(idOf(object))) throw new ApiError(409, "exists");
    const metadata = { uid: `uid-${this.version}`, creationTimestamp: timestamp(this.time.now()) };
    // A bound pod without a phase would read as one that runs.
    return this.save(merged(object, object.kind === "Pod" ? { metadata, status: { phase: "Pending" } } : { metadata }));
  }

  patch({ kind, metadata }, change) {
    const before = this.find(kind, idOf({ metadata }));
    if ((change.metadata?.resourceVersion ?? before.metadata.resourceVersion) !== before.metadata.resourceVersion)
      throw new ApiError(409, "changed");
    const after = merged(before, change);
    if (change.spec) after.metadata = { ...after.metadata, generation: (before.metadata.generation ?? 0) + 1 };
    return this.save(after);
  }

  /** What it owns is collected a little later. */
  delete({ kind, metadata }) {
    const object = this.find(kind, idOf({ metadata }));
    if (object.metadata.uid !== metadata.uid) throw new ApiError(409, "another");
    this.store(kind).delete(idOf(object));
    this.announce(kind, idOf(object), undefined, `${++this.version}`);
    this.time.after(this.time.lag(), () => {
      for (const child of [...this.stores.keys()].flatMap(this.list))
        if (child.metadata.ownerReferences?.[0].uid === metadata.uid) this.delete(child);
    });
  }

  find(kind, id) {
    if (!this.store(kind).has(id)) throw new ApiError(404, "gone");
    return this.store(kind).get(id);
  }

  save(given) {
    const object = JSON.parse(JSON.stringify(merged(given, { metadata: { resourceVersion: `${++this.version}` } })));
    this.store(object.kind).set(idOf(object), object);
    this.announce(object.kind, idOf(object), object, object.metadata.resourceVersion);
    return object;
  }

  /** Each kind's events keep their order, but lag by themselves, and some come twice. Returns what ends the watch. */
  watch(kind, see) {
    const watch = { kind, see, lastMs: 0 };
    for (const object of this.list(kind)) see(idOf(object), object, object.metadata.resourceVersion);
    this.watches.add(watch);
    return () => this.watches.delete(watch);
  }

  /** For the history's own parts, which see each change as it happens. */
  observe(kind, see) {
    this.observers.push({ kind, see });
  }

  announce(kind, ...event) {
    for (const observer of this.observers) if (observer.kind === kind) observer.see(...event);
    for (const watch of this.watches) {
      if (watch.kind !== kind) continue;
      watch.lastMs = Math.max(watch.lastMs, this.time.now() + this.time.lag());
      for (let times = this.time.rarely(20) ? 2 : 1; times > 0; times--)
        this.time.after(watch.lastMs - this.time.now(), () => this.watches.has(watch) && watch.see(...event));
    }
  }

  /** `kinds` are by their plural. A request that has been sent lands, whatever becomes of its sender. */
  clientFor(kinds) {
    const request = async (method, path, _signal, body) => {
      const [, namespace, plural, name] = /(?:\/namespaces\/([^/]+))?\/([a-z]+s)(?:\/([^/]+))?(?:\/status)?$/.exec(
        path.replace(/\/status$/, "").replace(/^\/api(s\/[^/]+)?\/[^/]+/, ""),
      );
      if (plural === "events") return {};
      await this.time.pause();
      const [sent, target] = [
        JSON.parse(JSON.stringify(body)),
        { kind: kinds.get(plural), metadata: { namespace, name, uid: body.preconditions?.uid } },
      ];
      const answer =
        method === "POST" ? this.create(sent) : method === "PATCH" ? this.patch(target, sent) : this.delete(target);
      await this.time.pause();
      if (this.time.rarely(30)) throw new Error("the reply was lost");
      return answer;
    };
    return { request };
  }
}
