// Pods with affinity for another batch of their gang can only follow that batch, so it has to go where they have room.
import { NONE, RuleKind } from "../../src/kernel/codes";
import { DomainMap } from "../rules";
import { gang } from "./gang";
import { placeAmong, placeBatch } from "./batches";
import { plan } from "./plan";
import { Batch } from "./problem";

const MAX_TRIES = 16;
const hosts = new Array<i32>();
/** By affinity domain: the follower's slots, or 0 once the domain has failed. */
const room = new Array<i32>();

/** The domains in which the follower must be beside the leader, if that is all the affinity that the follower has. */
function affinityFor(leader: Batch, follower: Batch): DomainMap | null {
  const joined = leader.kind.rules;
  const rules = follower.kind.rules;
  let map: DomainMap | null = null;
  for (let i = 0; joined && rules && follower.kind.follows && i < rules.rules.length; i++) {
    if (rules.rules[i].kind != RuleKind.Affinity) continue;
    if (!joined.joins.includes(rules.rules[i].counter) || rules.rules[i].counter.total > 0) return null;
    map = rules.rules[i].counter.map;
  }
  return map;
}

/** The largest batch of the leader's scope whose affinity waits for the leader. */
export function followerOf(leader: Batch): Batch | null {
  const batches = leader.scope.batches;
  let follower: Batch | null = null;
  for (let i = 0; leader.kind.rules && i < batches.length; i++) {
    const isLarger = batches[i].unplaced > (follower ? follower.count : 0);
    if (isLarger && affinityFor(leader, batches[i])) follower = batches[i];
  }
  return follower;
}

/** Places both batches, or else the leader alone, in case the follower can use several of the leader's domains. */
export function placeLeader(leader: Batch, follower: Batch, region: i32): bool {
  const tree = gang.tree;
  const map = affinityFor(leader, follower)!;
  const start = plan.length;
  follower.kind.tally.refresh();
  room.length = map.size;
  room.fill(0);
  for (let host = tree.firstHosts[region]; host < tree.endHosts[region]; host++) {
    const domain = map.domains[tree.nodeIdOf(host)];
    if (domain != NONE) room[domain] += follower.kind.tally.slots[host];
  }

  for (let tries = 0; tries < MAX_TRIES; tries++) {
    hosts.length = 0;
    for (let host = tree.firstHosts[region]; host < tree.endHosts[region]; host++) {
      const domain = map.domains[tree.nodeIdOf(host)];
      if (domain != NONE && room[domain] >= follower.count) hosts.push(host);
    }
    if (!placeAmong(leader, hosts)) break;
    if (placeBatch(follower, region)) return true;
    room[map.domains[tree.nodeIdOf(plan.hostAt(start))]] = 0;
    plan.rollBackTo(start);
  }
  return placeBatch(leader, region);
}
