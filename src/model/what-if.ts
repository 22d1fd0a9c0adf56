import type { Labels } from "./selector.js";

export interface WhatIf {
  /** Nodes to take away, by name or by labels. Their pods need a new node, except those that run on every node. */
  readonly removeNodes?: readonly (string | Labels)[] | undefined;
  /** Idle copies of a node, named `<like>-copy-<n>`, in the same domains unless `labels` say otherwise. */
  readonly addNodes?:
    readonly { readonly like: string; readonly count: number; readonly labels?: Labels }[] | undefined;
}
