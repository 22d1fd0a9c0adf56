import type { Explanation } from "../queries/explain.js";
import { plainRefusal } from "../model/plain-refusal.js";
import { count } from "../model/words.js";
import type { NodeFit } from "../kernel/decode/survey.js";
import { gangTable, podTable, refusals } from "./place-table.js";
import { levelName, page, paragraph, table } from "./table.js";

const VERDICTS: Record<Explanation["verdict"], string> = {
  placed: "is placed.",
  "partly-placed": "starts with its minimum, but some further members wait.",
  queued: "would fit now, but work ahead of it in the queue takes the room.",
  "full-now": "does not fit now. It is the pods on the nodes that are in the way, not the nodes.",
  "never-fits": "would not fit even if every running pod left. It is the nodes that fall short.",
  "gave-up": "was not placed, but may fit: the search did not settle it.",
  incomplete: "waits for something that does not exist yet.",
  unsupported: "asks for something that cannot be honoured.",
  "over-quota": "waits for room in its queue or quota.",
  preempting: "waits for evicted pods to leave.",
};

export function explainTable(explanation: Explanation): string {
  const {
    subject,
    verdict,
    turn,
    placements,
    unplaced,
    gangs,
    whenEmpty,
    evictions = [],
    heldDomains = [],
    fixes,
  } = explanation;
  return page([
    paragraph(`${subject} ${VERDICTS[verdict]} It is number ${turn} in the queue.`),
    gangTable(gangs, placements),
    podTable(placements),
    refusals(unplaced),
    whenEmpty ? `ON AN EMPTY CLUSTER\n${paragraph(plainRefusal(whenEmpty).join(" "), "  ")}` : "",
    table(
      ["EVICTED", "FROM"],
      evictions.map(({ pod, node }) => [pod, node]),
    ),
    ...surveyTables(explanation),
    table(
      ["EXCLUSIVE DOMAIN", "HELD BY"],
      heldDomains.map(({ level, domain, holder }) => [`${levelName(level)} ${domain}`, holder]),
    ),
    fixes.length > 0
      ? [
          "ANY ONE OF THESE LETS IT START",
          ...fixes.map(({ message }) => `- ${paragraph(message, "  ").trimStart()}`),
        ].join("\n")
      : "",
  ]);
}

function surveyTables({ kinds = [], level, domains = [], domainCount = 0, nodes = [] }: Explanation): string[] {
  const mark = ({ name, chosen }: { name: string; chosen: boolean }): string => (chosen ? `${name} *` : name);
  const fits = (fit: readonly number[]): string => fit.join(", ");
  const hidden = domainCount - domains.length;
  return [
    table(
      ["PODS", "LIKE", "EACH REQUESTS"],
      kinds.map(({ pods, like, requests }) => [pods, like, amounts(requests) || "nothing"]),
    ),
    table(
      [level ? levelName(level).toUpperCase() : "IN", "ROOM FOR", "SHORT BY"],
      domains.map((domain) => [mark(domain), fits(domain.fit), domain.shortBy]),
    ) + (hidden > 0 && level ? `\n(${count(hidden, `other ${levelName(level)}`)}, none nearer)` : ""),
    table(
      ["NODE", "ROOM FOR", "FREE", "WHY NOT"],
      nodes.flatMap((node) => [[mark(node), fits(node.fit), amounts(node.free), whyNot(node)], ...zoneRows(node)]),
    ),
    domains.some(({ chosen }) => chosen) ? "* chosen. The figures are from just before its turn." : "",
  ];
}

function whyNot({ reasons, policy }: NodeFit): string {
  return reasons
    .map((reason) => (policy && reason.startsWith("cannot ") ? `${reason} (${policy})` : reason))
    .join(", ");
}

function zoneRows({ zones }: NodeFit): string[][] {
  return zones.map(({ id, free }) => [`  zone ${id}`, "", amounts(free), ""]);
}

function amounts(quantities: Readonly<Record<string, string>>): string {
  return Object.entries(quantities)
    .map(([resource, amount]) => `${amount} ${resource}`)
    .join(", ");
}
