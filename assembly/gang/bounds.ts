// A queue repeats a few kinds of flat gang, and each turn changes only a few domains. So what one search learns about
// the best that a domain can offer is kept for the next, until a node in that domain changes.
import { NONE } from "../../src/kernel/codes";
import { combine } from "../support/memo";
import { Choice } from "./choice";
import { gang } from "./gang";
import { plan } from "./plan";

const MAX_TABLES = 64;
/** The limit on tables times domains. Each entry takes 80 bytes. */
const MAX_REMEMBERED = 1 << 19;

export class Bounds {
  question: u64 = 0;
  usedAt: i64 = 0;
  /** By domain above the hosts: the tally's stamp when the bound was found. */
  stamps: StaticArray<u32>;
  choices: StaticArray<Choice>;

  constructor(domains: i32) {
    this.stamps = new StaticArray<u32>(domains);
    this.choices = new StaticArray<Choice>(domains);
    for (let domain = 0; domain < domains; domain++) this.choices[domain] = new Choice();
  }
}

const tables = new Array<Bounds>();
let uses: i64 = 0;

/** The bounds for placing the current flat problem in one domain of this level; null if no gang could reuse them. */
export function boundsAt(level: i32): Bounds | null {
  const root = plan.problem.root;
  const kind = root.needs[0].kind;
  const domains = gang.tree.levelStarts[gang.tree.hostLevel];
  if (root.part.anchor != NONE || root.part.exclusive || kind.rules || domains > MAX_REMEMBERED) return null;
  let question = combine(combine(combine(0, kind.shape.id), root.pods), gang.pendingPods + gang.boundHosts.length);
  question = combine(combine(combine(combine(question, level), root.part.required), root.part.preferred), domains);

  let oldest = 0;
  let remembered = domains;
  for (let i = 0; i < tables.length; i++) {
    if (tables[i].question == question) return use(tables[i]);
    if (tables[oldest].usedAt > tables[i].usedAt) oldest = i;
    remembered += tables[i].stamps.length;
  }
  if (tables.length == 0 || (tables.length < MAX_TABLES && remembered <= MAX_REMEMBERED)) {
    oldest = tables.push(new Bounds(domains)) - 1;
  } else if (domains > tables[oldest].stamps.length) {
    tables[oldest] = new Bounds(domains);
  }
  tables[oldest].stamps.fill(0);
  tables[oldest].question = question;
  return use(tables[oldest]);
}

function use(table: Bounds): Bounds {
  table.usedAt = ++uses;
  return table;
}
