export interface MoveSettings {
  /** How old waiting work has to be. */
  readonly afterMs: number;
  readonly minRuntimeMs: number;
  /** How long a workload stays where it is after a move. */
  readonly restMs: number;
  /** In pods. */
  readonly maxInFlight: number;
  readonly maxPerHour: number;
  /** A plan is given up after this long without progress. */
  readonly timeoutMs: number;
  /** The schedulers that run the plugin. */
  readonly pluginSchedulers: readonly string[];
}
