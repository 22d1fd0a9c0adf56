// What the service's refusal codes mean to the operator.
import type { Unplaced } from "../../generated/topofit/v1/results.js";
import type { Answer, Refusal } from "./state.js";

/** This code is no verdict: the service goes on searching for the gang, and names it in the news when it is done. */
export const SEARCHING = "searching";

export function isSearching(answer: Answer | undefined): boolean {
  return answer !== undefined && answer.searching.size > 0;
}

/** The service gives such a refusal without a search, and more room would not change it. */
export function lacksObjects({ code }: Refusal): boolean {
  return code === "incomplete" || code === "unsupported";
}

/** The last search's refusal stays a pod's reason until the next search has a result. `remark` ends each new message. */
export function readRefusals(
  pods: readonly Unplaced[],
  remark: string,
  key: string,
  before: Answer | undefined,
): Pick<Answer, "unplaced" | "searching"> {
  const [unplaced, searching] = [new Map<string, Refusal>(), new Set<string>()];
  for (const { pod, gang = key, code, message } of pods) {
    if (code === SEARCHING) searching.add(gang);
    const earlier = code === SEARCHING ? before?.unplaced.get(pod) : undefined;
    unplaced.set(pod, earlier && !lacksObjects(earlier) ? earlier : { code, message: message + remark });
  }
  return { unplaced, searching };
}
