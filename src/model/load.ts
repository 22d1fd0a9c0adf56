/** Either shares of the node from 0 to 1, or one reading of the amount in use. */
export type Usage = { readonly mean: number; readonly deviation: number } | { readonly amount: number };

export interface NodeLoad {
  readonly cpu?: Usage | undefined;
  readonly memory?: Usage | undefined;
}

/** What the nodes really use, as opposed to what their pods request. */
export interface LoadReport {
  /** The end of the time that was measured. */
  readonly endMs: number;
  readonly nodes: ReadonlyMap<string, NodeLoad>;
}
