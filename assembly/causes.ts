import { Cause, CAUSE_BITS, RuleKind } from "../src/kernel/codes";
import { cluster } from "./cluster";
import { tryAdmit } from "./fit";
import { Node } from "./node";
import { refusal } from "./numa/admission";
import { Judging, Rules } from "./rules";
import { Shape } from "./shape";
import { output } from "./support/tape";

/** Distinct refusals with the number of nodes that give each. There are few, so a list is enough. */
class Census {
  private refusals: Array<i32> = new Array<i32>();
  private counts: Array<i32> = new Array<i32>();

  clear(): void {
    this.refusals.length = this.counts.length = 0;
  }

  add(outcome: i32, change: i32): void {
    const index = this.refusals.indexOf(outcome);
    if (index >= 0) {
      this.counts[index] += change;
    } else {
      this.refusals.push(outcome);
      this.counts.push(change);
    }
  }

  write(): void {
    output.int(this.refusals.length);
    for (let i = 0; i < this.refusals.length; i++) {
      output.int(this.refusals[i]);
      output.int(this.counts[i]);
    }
  }
}

const censusUnderRules = new Census();

/** Why each node refuses one shape. It is kept up to date like a ranking, as a full cluster refuses many pods. */
export class Causes {
  private outcomes: StaticArray<i32> = new StaticArray<i32>(cluster.nodes.length);
  private census: Census = new Census();
  private shape: Shape = changetype<Shape>(0);
  private position: i64 = -1;

  assign(shape: Shape): void {
    this.shape = shape;
    this.position = -1;
  }

  refresh(): void {
    const from = this.position;
    this.position = cluster.catchUp();
    if (cluster.isFarBehind(from)) {
      this.census.clear();
      for (let id = 0; id < cluster.nodes.length; id++) this.judge(cluster.nodes[id]);
      return;
    }
    for (let position = from; position < this.position; position++) {
      const node = cluster.changedAt(position);
      if (!node) continue;
      this.census.add(this.outcomes[node.id], -1);
      this.judge(node);
    }
  }

  /** The first refusal in kube-scheduler's order: filter, ports, resources, other pods, and last the kubelet. */
  outcomeAt(node: i32, rules: Rules | null): i32 {
    const outcome = this.outcomes[node];
    if (!rules || outcome == Cause.Filtered) return outcome;
    const byRule = rules.check(node, Judging.All);
    if (byRule == refusal(Cause.Rule, RuleKind.PortFree)) return byRule;
    return byRule == 0 || (outcome & ((1 << CAUSE_BITS) - 1)) == Cause.Insufficient ? outcome : byRule;
  }

  writeCensus(rules: Rules | null): void {
    if (!rules || rules.rules.length == 0) {
      this.census.write();
      return;
    }
    censusUnderRules.clear();
    for (let id = 0; id < cluster.nodes.length; id++) censusUnderRules.add(this.outcomeAt(id, rules), 1);
    censusUnderRules.write();
  }

  private judge(node: Node): void {
    const outcome = this.shape.filter.allows(node.id) ? tryAdmit(this.shape, node) : <i32>Cause.Filtered;
    this.outcomes[node.id] = outcome;
    this.census.add(outcome, 1);
  }
}
