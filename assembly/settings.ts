import { Strategy } from "../src/engine/codes";
import { cluster } from "./cluster";
import { input } from "./support/tape";

class Settings {
  strategy: Strategy = Strategy.MostAllocated;
  /** The steps that the search may spend on one gang. */
  stepBudget: i32 = 0;
  /** By resource. */
  weights: StaticArray<f64> = new StaticArray<f64>(0);

  read(): void {
    this.strategy = input.int();
    this.stepBudget = input.int();
    this.weights = input.amounts(cluster.kinds.length);
  }

  /** Whether a node only looks better to the strategy once it has taken a pod. */
  get packs(): bool {
    return this.strategy == Strategy.MostAllocated || this.strategy == Strategy.LeastNumaNodes;
  }
}

export const settings = new Settings();
