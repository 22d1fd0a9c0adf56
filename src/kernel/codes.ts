// The numbers that host and kernel agree on. The kernel imports this file, so it must stay valid AssemblyScript.

/**
 * Commands on the input tape. Each is followed by the operands that its reader in `assembly/` takes.
 * No operand looks like one, so a record with a field too many or too few stops the kernel at the next command.
 */
export enum Op {
  Cluster = -1000000,
  Renumber,
  Node,
  NodeDevices,
  DeviceLayout,
  Claim,
  Settings,
  Filter,
  Allow,
  Shape,
  Hierarchy,
  DomainMap,
  Counter,
  Rules,
  Pod,
  Gang,
  Repeat,
  Fill,
  Inspect,
  Rank,
  Orders,
  NodeLoad,
  ShapeLoad,
  Mix,
  Vacate,
  Uncount,
  Slots,
  Admit,
  Budget,
  Expect,
  Keep,
  Revert,
  Forget,
  Limit,
  WasLimited,
}

export enum ResourceKind {
  Cpu,
  Memory,
  Device,
  PodSlot,
}

export enum ContainerKind {
  Init,
  Sidecar,
  App,
}

export enum Policy {
  None,
  BestEffort,
  Restricted,
  SingleNumaNode,
}

export enum Strategy {
  MostAllocated,
  LeastAllocated,
  BalancedAllocation,
  LeastNumaNodes,
  // These three go by the GPUs.
  BestFit,
  Fgd,
  LeastFragmentation,
  // From here on, they need the nodes' load.
  TargetLoadPacking,
  LoadVariationRiskBalancing,
  LowRiskOverCommitment,
}

/** In the order in which kube-scheduler checks them. */
export enum RuleKind {
  Closed,
  PortFree,
  Spread,
  Affinity,
  AntiAffinity,
  ExistingAntiAffinity,
  SoleUser,
  BesideClaim,
  Preference,
}

/** Why a node does not take a pod. The detail that goes with each is named on the right. */
export enum Cause {
  None,
  Filtered,
  Insufficient, // a bit for each of the shape's demands
  Unaligned, // the container, or the container count for the pod as a whole
  CannotAllocate, // the container
  PartialCores, // the container
  TooManyZones, // the container
  Rule, // the RuleKind
  MissingSpreadLabel,
  Devices, // the request, counted through all claims, or their number if each could be served alone
  TooManyDevices,
}
export const CAUSE_BITS = 4;

export enum Alignment {
  NotNeeded,
  Admitted,
  Aligned,
}

export enum Verdict {
  Placed,
  CannotFit,
  GaveUp,
}

/** Whether a kubelet admits some pods whatever order they arrive in. */
export enum Orders {
  AllFit,
  SomeRefuse,
  TooMany,
}

/** What each record in the answer for a gang begins with. */
export enum GangRecord {
  /** Pods of one role that one node admits alike. */
  Seats,
  /** The devices of the seats so far. */
  Devices,
  Refusal,
  End,
}

/** What stands in a gang's way. */
export enum Obstacle {
  NoRoom,
  NotTogether,
  AnchorsApart,
  MinResources,
}

export const NONE = -1;

// A node's rank for a pod is one integer, lower being better: unaligned, then unmet preferences, then the score.
export const SCORE_BITS = 20;
export const PENALTY_BITS = 10;
export const MAX_PENALTY = 1022;
export const NO_FIT = 0x7fffffff;

export const MAX_NODES = 250000;
export const MAX_ZONES = 64;
export const MAX_DEMANDS = 27;
export const MAX_GANG_PODS = 1000000;
export const MAX_CLAIM_DEVICES = 32;
