// Words why a gang, or an optional part of one, has to wait.
import { at, groupBy } from "../../model/collections.js";
import { type Group, groupsOf, membersOf } from "../../model/gang.js";
import { levelOf } from "../../model/levels.js";
import { isPending } from "../../model/pod.js";
import { formatQuantity } from "../../model/quantity.js";
import { NONE, Obstacle, Verdict } from "../codes.js";
import type { GangLayout, Part } from "../encode/work.js";
import { readCensus } from "./reasons.js";
import { count } from "../../model/words.js";
import type { Refusal } from "../../model/results.js";
import type { EncodedCluster } from "../encoded-cluster.js";
import { DEFAULT_SEARCH_BUDGET } from "../../model/settings.js";
import type { TapeReader } from "../tape.js";

const ROUNDED = "Its pods are so many and so unlike that they were tried with their requests rounded up.";

export interface GangRefusal {
  /** The part whose pods wait. */
  readonly subject: Part;
  /** The group whose constraint is in the way. */
  readonly blamed: Part;
  readonly refusal: Refusal;
}

export function readGangRefusal(answer: TapeReader, layout: GangLayout, encoded: EncodedCluster): GangRefusal {
  const { parts, gang, chain } = layout;
  const subject = at(parts, answer.next());
  const searched = answer.next() === Verdict.CannotFit;
  const obstacle: Obstacle = answer.next();
  if (obstacle === Obstacle.MinResources) {
    const resource = at(encoded.resources, answer.next());
    const [wanted, free] = [gang.minResources?.get(resource) ?? 0, answer.next()].map((amount) =>
      formatQuantity(amount, resource),
    );
    const message = `Gang ${gang.id} needs ${wanted} ${resource} by its minResources, and the cluster has ${free} free.`;
    return { subject, blamed: subject, refusal: { code: "cannot-fit", message } };
  }

  const blamed = at(parts, answer.next());
  const name =
    blamed.parent && blamed.group.name !== blamed.gang
      ? `Group ${blamed.group.name} of gang ${blamed.gang}`
      : `Gang ${blamed.gang}`;
  const { required } = blamed.group;
  if (obstacle === Obstacle.AnchorsApart) {
    return {
      subject,
      blamed,
      refusal: {
        code: "cannot-fit",
        message: `${name} needs one ${required}, and its running pods are not all in one.`,
      },
    };
  }

  const [pods, role, needed, domain, slots] = [
    answer.next(),
    at(parts, answer.next()),
    answer.next(),
    answer.next(),
    answer.next(),
  ];
  const lostToZones = answer.next();
  const example = at(role.pods, 0);
  const census = readCensus(answer, example.shape, encoded);
  const proved = searched && chain.exact && !layout.isRounded;
  const isFurther = subject.parent !== undefined;
  const doubt = proved ? "" : ` ${layout.isRounded ? ROUNDED : doubtOf(searched, encoded)}`;
  const code = proved ? "cannot-fit" : "gave-up";
  if (obstacle === Obstacle.NotTogether) {
    const where = required ? `any one ${required}` : "the cluster";
    const finding = proved ? "cannot all be placed together" : "were not placed together";
    const message = `${name} has room for each kind of pod alone, but its ${count(pods, isFurther ? "further pod" : "pod")} ${finding} in ${where}${innerRulesOf(blamed.group)}.${doubt}`;
    return { subject, blamed, refusal: { code, message } };
  }

  const isAnchored = isFurther && !blamed.parent ? true : membersOf(blamed.group).some((pod) => !isPending(pod));
  const noun = isAnchored ? "more pod" : "pod";
  const what = needed < pods && domain !== NONE ? `${count(needed, noun)} like ${example.id}` : count(pods, noun);
  const zones =
    lostToZones > 0
      ? ` Free totals would do for ${lostToZones} more, but NUMA admission refuses ${lostToZones === 1 ? "it" : "them"}.`
      : "";
  const single = census.causes.length > 0 ? ` For one pod, ${census.message}` : "";
  const message = `${name} needs ${what}${shortage(layout, blamed, domain, slots, isAnchored, isFurther)}.${zones}${single}${doubt}`;
  return { subject, blamed, refusal: { code, message, causes: census.causes } };
}

/** What the groups within it require, which is the usual reason why pods that each fit do not together. */
function innerRulesOf({ children }: Group): string {
  const bound = children.flatMap(groupsOf).filter(({ required }) => required !== undefined);
  const rules = [...groupBy(bound, ruleOf)].map(([rule, { length }]) =>
    length === 1 ? `1 group needs ${rule}` : `${length} groups each need ${rule}`,
  );
  return rules.length > 0 ? `, given that ${rules.join(" and ")}` : " under its rules";
}

function ruleOf({ required, exclusiveAmong }: Group): string {
  return `one ${required}${exclusiveAmong ? " of its own" : ""}`;
}

function shortage(
  { hierarchy, chain }: GangLayout,
  { group, parent }: Part,
  domain: number,
  slots: number,
  isAnchored: boolean,
  isFurther: boolean,
): string {
  const { required, exclusiveAmong } = group;
  const room = `has room for ${slots === 0 ? "none" : slots}`;
  if (levelOf(chain, required) === 0)
    return domain > 0 ? ` in ${hierarchy.nameOf(domain)}, which ${room}` : `, and the cluster ${room}`;
  if (domain === NONE)
    return ` in ${ruleOf(group)}, and ${exclusiveAmong ? "none is free" : "no node open to it has that label"}`;
  if (isAnchored) return ` in ${required} ${hierarchy.nameOf(domain)}, where its other pods are, which ${room}`;
  const one = ruleOf(group) + confinement(parent, isFurther);
  return slots === 0
    ? ` in ${one}, and none has room for any`
    : ` in ${one}, and the closest, ${hierarchy.nameOf(domain)}, ${room}`;
}

/** The nearest group around it whose pods have fixed a domain. */
function confinement(outer: Part | undefined, isFurther: boolean): string {
  if (!outer) return "";
  const { required, name } = outer.group;
  const isFixed = required !== undefined && (isFurther || membersOf(outer.group).some((pod) => !isPending(pod)));
  return isFixed ? ` within the ${required} of ${name}` : confinement(outer.parent, isFurther);
}

function doubtOf(searched: boolean, { settings }: EncodedCluster): string {
  if (searched) return "Its levels cross each other, so only placements that nest them were tried.";
  return `The search gave up without ruling it out (budget: ${settings.searchBudget ?? DEFAULT_SEARCH_BUDGET} steps).`;
}
