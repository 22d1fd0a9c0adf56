// Allocates several claims at once, by backtracking, in the order of the devices. Of allocations that differ only by
// swapping twin devices or equal claims, only the first is tried.
import { MAX_CLAIM_DEVICES, NONE } from "../../src/kernel/codes";
import { doubled } from "../support/tape";
import { Alternative, Claim } from "./claim";
import { Device, Layout, Offer } from "./layout";

const LEAST_STEPS = 50000;
const STEPS_PER_CLAIM = 1000;

/** A node in the search. */
export class Site {
  layout: Layout = changetype<Layout>(0);
  /** By the layout's supply: its place in the search's `free`. Sites that draw on one supply share the place. */
  places: Array<i32> = new Array<i32>();
  node: i32 = NONE;
}

/** A claim at a site, and where its picks begin. */
export class Item {
  claim: Claim = changetype<Claim>(0);
  site: Site = changetype<Site>(0);
  firstPick: i32 = 0;
}

export class Pick {
  request: i32 = 0;
  alternative: i32 = 0;
  offer: i32 = 0;
  /** The device's index in the layout. */
  index: i32 = 0;
  constraints: u32 = 0;
}

class Search {
  free: StaticArray<f64> = new StaticArray<f64>(64);
  sites: Array<Site> = new Array<Site>();
  siteCount: i32 = 0;
  items: Array<Item> = new Array<Item>();
  itemCount: i32 = 0;
  picks: Array<Pick> = new Array<Pick>();
  pickCount: i32 = 0;
  steps: i32 = 0;
  private supplies: i32 = 0;
  private allowance: i32 = 0;
  private hasBacktracked: bool = false;

  get gaveUp(): bool {
    return this.steps > this.allowance;
  }

  clear(): void {
    this.siteCount = this.itemCount = this.supplies = 0;
  }

  /** The caller fills in the site's places. */
  addSite(layout: Layout, node: i32): Site {
    if (this.siteCount == this.sites.length) this.sites.push(new Site());
    const site = this.sites[this.siteCount++];
    site.layout = layout;
    site.node = node;
    site.places.length = layout.isFar.length;
    return site;
  }

  /** Returns its place. */
  addSupply(amount: f64): i32 {
    if (this.supplies == this.free.length) this.free = doubled(this.free, 0);
    this.free[this.supplies] = amount;
    return this.supplies++;
  }

  /** Adds a claim at the latest site, whose claims are kept in order. */
  addClaim(claim: Claim): void {
    for (let i = 0; claim.shared != NONE && i < this.itemCount; i++)
      if (this.items[i].claim.shared == claim.shared) return;
    if (this.itemCount == this.items.length) this.items.push(new Item());
    const site = this.sites[this.siteCount - 1];
    let i = this.itemCount++;
    this.items[i].site = site;
    for (; i > 0 && this.items[i - 1].site == site && this.items[i - 1].claim.order > claim.order; i--)
      this.items[i].claim = this.items[i - 1].claim;
    this.items[i].claim = claim;
  }

  /** On success `picks` is the allocation, and `free` what it leaves. */
  run(): bool {
    this.pickCount = this.steps = 0;
    this.hasBacktracked = false;
    this.allowance = LEAST_STEPS + STEPS_PER_CLAIM * this.itemCount;
    return this.allocate(0);
  }

  @inline endPick(item: i32): i32 {
    return item + 1 < this.itemCount ? this.items[item + 1].firstPick : this.pickCount;
  }

  /** Whether the site's free devices are enough for the alternative, apart from constraints and other requests. */
  mightServe(site: Site, alternative: Alternative, copies: i32): bool {
    const offers = site.layout.offers[alternative.filter];
    if (!offers) return true;
    const wanted = alternative.count > 0 ? alternative.count : max(1, offers.length);
    let usable = 0;
    for (let i = 0; i < offers.length; i++) {
      const device = site.layout.devices[offers[i].index];
      if (alternative.isAdmin) usable += copies;
      else if (this.isAvailable(site, device, offers[i])) usable += device.isShareable ? copies : 1;
    }
    this.steps += offers.length;
    return usable >= wanted * copies;
  }

  private allocate(item: i32): bool {
    if (item == this.itemCount) return true;
    this.items[item].firstPick = this.pickCount;
    return (!this.hasBacktracked || this.mightFinish(item)) && this.serve(item, 0);
  }

  /** Counting is not worth its time until a first choice has failed. */
  private mightFinish(first: i32): bool {
    const site = this.items[first].site;
    for (let item = first, end = first; item < this.itemCount && this.items[item].site == site; item = end) {
      const claim = this.items[item].claim;
      while (end < this.itemCount && this.items[end].site == site && this.items[end].claim == claim) end++;
      for (let r = 0; r < claim.requests.length; r++)
        if (claim.requests[r].length == 1 && !this.mightServe(site, claim.requests[r][0], end - item)) return false;
    }
    return true;
  }

  private serve(item: i32, request: i32): bool {
    const claim = this.items[item].claim;
    if (request == claim.requests.length) return this.allocate(item + 1);
    const alternatives = claim.requests[request];
    const equal = request == 0 ? this.firstPickOfEqual(item) : null;
    for (let a = equal ? equal.alternative : 0; a < alternatives.length && !this.gaveUp; a++) {
      const offers = this.items[item].site.layout.offers[alternatives[a].filter];
      if (!offers) return this.serve(item, request + 1);
      const count = alternatives[a].count > 0 ? alternatives[a].count : offers.length;
      if (count == 0 || this.pickCount - this.items[item].firstPick + count > MAX_CLAIM_DEVICES) continue;
      if (this.choose(item, request, a, equal && a == equal.alternative ? equal.offer : 0, count)) return true;
    }
    return false;
  }

  /** Equal claims at one site may as well begin with devices in ascending order. */
  private firstPickOfEqual(item: i32): Pick | null {
    if (item == 0) return null;
    const before = this.items[item - 1];
    if (before.claim != this.items[item].claim || before.site != this.items[item].site) return null;
    return before.firstPick < this.pickCount && this.picks[before.firstPick].request == 0
      ? this.picks[before.firstPick]
      : null;
  }

  /** Picks `count` more devices for a request, from the offer `from` on. */
  private choose(item: i32, request: i32, a: i32, from: i32, count: i32): bool {
    if (count == 0) return this.serve(item, request + 1);
    const site = this.items[item].site;
    const alternative = this.items[item].claim.requests[request][a];
    const offers = site.layout.offers[alternative.filter]!;
    for (let i = from; i + count <= offers.length && ++this.steps <= this.allowance; i++) {
      const offer = offers[i];
      const device = site.layout.devices[offer.index];
      if (!alternative.isAdmin && (!this.isAvailable(site, device, offer) || this.hasFreeTwin(site, device))) continue;
      if (!this.suitsClaim(item, offer.index, alternative.constraints)) continue;
      const opens = !alternative.isAdmin && this.free[site.places[device.own]] >= 1;
      if (!alternative.isAdmin) this.take(site, device, offer, opens, 1);
      if (this.pickCount == this.picks.length) this.picks.push(new Pick());
      const pick = this.picks[this.pickCount++];
      pick.request = request;
      pick.alternative = a;
      pick.offer = i;
      pick.index = offer.index;
      pick.constraints = alternative.constraints;
      if (this.choose(item, request, a, i + 1, count - 1)) return true;
      this.pickCount--;
      if (!alternative.isAdmin) this.take(site, device, offer, opens, -1);
      this.hasBacktracked = true;
    }
    return false;
  }

  private isAvailable(site: Site, device: Device, offer: Offer): bool {
    const isIdle = this.free[site.places[device.own]] >= 1;
    return (isIdle ? this.covers(site, device.counters) : device.isShareable) && this.covers(site, offer.capacity);
  }

  private hasFreeTwin(site: Site, device: Device): bool {
    for (let twin = device.twin; twin != NONE; twin = site.layout.devices[twin].twin)
      if (this.free[site.places[site.layout.devices[twin].own]] >= 1) return true;
    return false;
  }

  /** Whether the device meets the constraints, beside those that the claim has so far. */
  private suitsClaim(item: i32, index: i32, constraints: u32): bool {
    const claim = this.items[item].claim;
    const devices = this.items[item].site.layout.devices;
    const device = devices[index];
    for (let bits = constraints; bits != 0; bits &= bits - 1)
      if (device.values[claim.attributes[<i32>ctz(bits)]] == NONE) return false;
    for (let p = this.items[item].firstPick; p < this.pickCount; p++) {
      const other = this.picks[p];
      if (other.index == index && !device.isShareable) return false;
      for (let bits = constraints & other.constraints; bits != 0; bits &= bits - 1) {
        const attribute = claim.attributes[<i32>ctz(bits)];
        const isEqual = device.values[attribute] == devices[other.index].values[attribute];
        if (isEqual == (((claim.distinct >> ctz(bits)) & 1) != 0)) return false;
      }
    }
    return true;
  }

  private take(site: Site, device: Device, offer: Offer, opens: bool, sign: f64): void {
    this.charge(site, offer.capacity, sign);
    if (!opens) return;
    this.free[site.places[device.own]] -= sign;
    this.charge(site, device.counters, sign);
  }

  @inline private covers(site: Site, uses: StaticArray<f64>): bool {
    let covered = true;
    for (let i = 0; covered && i < uses.length; i += 2) covered = this.free[site.places[<i32>uses[i]]] >= uses[i + 1];
    return covered;
  }

  @inline private charge(site: Site, uses: StaticArray<f64>, sign: f64): void {
    for (let i = 0; i < uses.length; i += 2) this.free[site.places[<i32>uses[i]]] -= sign * uses[i + 1];
  }
}

export const search = new Search();
