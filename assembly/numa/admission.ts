import { Alignment, Cause, CAUSE_BITS } from "../../src/kernel/codes";
import { MAX_SHARED_GPUS } from "../../src/model/whole-gpu";

/** The outcome of the latest admission. */
class Admission {
  alignment: Alignment = Alignment.NotNeeded;
  /** By container: the zones that it is aligned to, or 0. */
  masks: StaticArray<u64> = new StaticArray<u64>(8);
  /** It rests on a guess of how an earlier container was split among zones. */
  guessed: bool = false;
  /** For a pod that took the first zone that fits. */
  zone: i32 = 0;
  /** For a pod that shares GPUs: which ones. */
  gpus: StaticArray<i32> = new StaticArray<i32>(MAX_SHARED_GPUS);

  @inline begin(containers: i32, guessed: bool): void {
    this.guessed = guessed;
    if (containers > this.masks.length) this.masks = new StaticArray<u64>(containers);
    this.alignment = Alignment.NotNeeded;
  }
}

export const admission = new Admission();

/** A cause and its detail in one integer; 0 means that nothing stands in the way. */
export function refusal(cause: Cause, detail: i32): i32 {
  return cause | (detail << CAUSE_BITS);
}
