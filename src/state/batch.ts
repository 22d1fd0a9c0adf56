// Objects that have been read, as changes to a view.
import { podKind } from "../formats/core/pod.js";
import type { Kind, Store } from "../formats/kind.js";
import { KINDS } from "../formats/kinds.js";
import { readSharing } from "../formats/sharing/teams.js";
import type { Objects } from "../formats/objects.js";
import { LIVE_OWNER_KINDS } from "../formats/workloads/owners.js";
import { checkSettings, type Settings } from "../model/settings.js";
import { type ObjectChange, put } from "./change.js";
import { ClusterView } from "./view.js";

/** Every kind that a view can hold. Pods come last, so that each is read once, with its classes and its node known. */
export const VIEW_KINDS: readonly Kind<unknown>[] = [
  ...new Set([...KINDS, ...LIVE_OWNER_KINDS].filter((kind) => kind !== podKind)),
  podKind,
];

export function* changesIn(store: Store): Generator<ObjectChange> {
  for (const kind of VIEW_KINDS) for (const [id, value] of store.all(kind)) yield put(kind, id, value);
}

export function viewOf(objects: Objects, settings: Settings): ClusterView {
  checkSettings(settings);
  const view = new ClusterView(forDryRun(settings));
  view.apply({ type: "objects", objects });
  return view;
}

/** A dry run applies whatever queues its input has, so the sources that a service enforces mean nothing to it. */
export function forDryRun(settings: Settings): Settings {
  return settings.queues && readSharing(settings.queues).sources
    ? { ...settings, queues: { ...settings.queues, sources: undefined } }
    : settings;
}
