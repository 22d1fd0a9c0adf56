// Apart from the simulation itself, so that a command's help does not have to load that.
export const COMPARED = ["most-allocated", "best-fit", "fgd", "least-fragmentation"] as const;
export const DEFAULT_DEMAND = 130;
export const DEFAULT_MOVES_PER_PLAN = 16;
