import { Strategy } from "../src/kernel/codes";
import { cluster } from "./cluster";
import { input } from "./support/tape";

class Settings {
  strategy: Strategy = Strategy.MostAllocated;
  /** The steps that the search may spend on one gang. */
  stepBudget: i32 = 0;
  /** What that is unless a call lowers it. */
  fullBudget: i32 = 0;
  /** By resource. */
  weights: StaticArray<f64> = new StaticArray<f64>(0);
  targetUtilization: f64 = 0;
  safeVarianceMargin: f64 = 0;
  safeVarianceSensitivity: f64 = 0;
  smoothingWindowSize: f64 = 0;
  cpuLimitWeight: f64 = 0;
  memoryLimitWeight: f64 = 0;

  read(): void {
    this.strategy = input.int();
    this.stepBudget = this.fullBudget = input.int();
    this.weights = input.amounts(cluster.kinds.length);
    this.targetUtilization = input.amount();
    this.safeVarianceMargin = input.amount();
    this.safeVarianceSensitivity = input.amount();
    this.smoothingWindowSize = input.amount();
    this.cpuLimitWeight = input.amount();
    this.memoryLimitWeight = input.amount();
  }

  get isLoadAware(): bool {
    return this.strategy >= Strategy.TargetLoadPacking;
  }

  get isFragmentationAware(): bool {
    return this.strategy == Strategy.Fgd || this.strategy == Strategy.LeastFragmentation;
  }

  /** Whether the score is one that the vector scan cannot work out. */
  get needsTrials(): bool {
    return this.strategy >= Strategy.BestFit;
  }
}

export const settings = new Settings();
