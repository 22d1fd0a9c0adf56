// Moves that are carried out on a live cluster. `moves.proto` describes the fields.

export interface MovePlan {
  subject: string;
  priority: number;
  pods: PlannedPod[];
  parties: MovingParty[];
  newestMs: number;
  newest: string[];
}

export interface MovingParty {
  pods: PlannedPod[];
  kin: string[];
  priority: number;
  begun: boolean;
}

export interface PlannedPod {
  pod: string;
  uid: string;
  from: string;
  to: string;
  requests: Record<string, number>;
}

export interface MovablePod {
  uid: string;
  workload: string;
  suspends: number;
  ungated: boolean;
}

export interface MoveRequest {
  plan: MovePlan | undefined;
  movable: MovablePod[];
  waiting: string[];
  maxMoves: number;
  maxInFlight: number;
}

export interface MoveAdvice {
  verdict: "go" | "wait" | "stuck" | "done" | "stop" | "none";
  message: string;
  plan: MovePlan | undefined;
  fruitless: string[];
}

/** For one plan, which has to fit in a ConfigMap. */
export const MAX_LIVE_MOVES = 1000;

/** The key of the pod among a view's occupants. */
export function keyOfPlanned({ pod, uid }: PlannedPod): string {
  return `${pod} ${uid}`;
}
