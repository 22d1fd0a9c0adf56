// Whether a node's devices serve a pod. The claims of one turn stay undecided, as a list, until the turn ends, so a
// later pod of a gang can move an earlier one to other devices. `Node.stock` is then the negated number of an entry.
import { Cause, NONE } from "../../src/kernel/codes";
import { Node } from "../node";
import { refusal } from "../numa/admission";
import { Memo } from "../support/memo";
import { Claim } from "./claim";
import { search, Site } from "./search";
import { Stock, stocks } from "./stock";

// A verdict below these two is a success, and counts how far down their lists of alternatives the requests went.
const REFUSED = 256;
const UNDECIDED = 257;
const VERDICTS = 512;

class Entry {
  claim: Claim = changetype<Claim>(0);
  stock: Stock = changetype<Stock>(0);
  /** As in `Node.stock`. */
  previous: i32 = 0;
  /** Of the stock and the claims so far, in whatever order they came. */
  hash: u64 = 0;
}

class Devices {
  /** Of the latest success: how far down their lists of alternatives the node's claims had to go. */
  fallbacks: i32 = 0;
  /** The steps that verdicts have taken, whether they were remembered or not. */
  steps: i32 = 0;
  /** Some search has run out of steps, so a refusal proves nothing. */
  wasUndecided: bool = false;
  private entries: Array<Entry> = new Array<Entry>();
  private length: i32 = 0;
  private verdicts: Memo = new Memo(1 << 16);

  /** No node may have undecided claims. */
  nextTurn(): void {
    this.length = 0;
    this.wasUndecided = false;
  }

  @inline get anyUndecided(): bool {
    return this.length > 0;
  }

  forget(): void {
    this.verdicts.clear();
  }

  @inline stockOf(head: i32): Stock {
    return head > 0 ? stocks.get(head) : this.entries[~head].stock;
  }

  @inline hashOf(head: i32): u64 {
    return head > 0 ? stocks.get(head).hash : this.entries[~head].hash;
  }

  /** Adds the claims to the node and returns 0, or returns the refusal and leaves the node as it is. */
  admit(claims: StaticArray<Claim>, node: Node): i32 {
    const length = this.length;
    const head = this.extend(node.stock, claims);
    const verdict = this.judge(head);
    if (verdict < REFUSED) {
      node.stock = head;
      this.fallbacks = verdict;
      return 0;
    }
    this.length = length;
    return verdict == UNDECIDED ? refusal(Cause.TooManyDevices, 0) : this.explain(claims, node);
  }

  /** For copies that are known to fit. */
  add(claims: StaticArray<Claim>, node: Node, copies: i32): void {
    for (let i = 0; i < copies; i++) node.stock = this.extend(node.stock, claims);
  }

  /** How many copies, up to `most`, the node serves together. */
  count(claims: StaticArray<Claim>, node: Node, most: i32): i32 {
    const length = this.length;
    let copies = 0;
    for (let head = node.stock; copies < most && this.judge((head = this.extend(head, claims))) < REFUSED;) copies++;
    this.length = length;
    return copies;
  }

  /** A trial that is taken back need not keep its entries. */
  @inline get mark(): i32 {
    return this.length;
  }

  @inline release(mark: i32): void {
    this.length = mark;
  }

  /** Gives the search the undecided claims, at its latest site. */
  addClaims(head: i32): void {
    for (; head < 0; head = this.entries[~head].previous) search.addClaim(this.entries[~head].claim);
  }

  /** Sets up a search of one stock alone. */
  prepare(head: i32): Site {
    const stock = this.stockOf(head);
    search.clear();
    const site = search.addSite(stock.layout, NONE);
    for (let supply = 0; supply < stock.free.length; supply++)
      site.places[supply] = search.addSupply(stock.free[supply]);
    this.addClaims(head);
    return site;
  }

  private extend(head: i32, claims: StaticArray<Claim>): i32 {
    const stock = this.stockOf(head);
    for (let i = 0; i < claims.length; i++) {
      const claim = claims[i];
      if (claim.shared != NONE && this.has(head, claim.shared)) continue;
      if (this.length == this.entries.length) this.entries.push(new Entry());
      const entry = this.entries[this.length];
      entry.hash = this.hashOf(head) + claim.hash;
      entry.claim = claim;
      entry.stock = stock;
      entry.previous = head;
      head = ~this.length++;
    }
    return head;
  }

  private has(head: i32, shared: i32): bool {
    for (; head < 0; head = this.entries[~head].previous) if (this.entries[~head].claim.shared == shared) return true;
    return stocks.get(head).paid.includes(shared);
  }

  private judge(head: i32): i32 {
    if (head > 0) return 0;
    const hash = this.hashOf(head);
    let known = this.verdicts.get(hash);
    if (known == Infinity) {
      this.prepare(head);
      let verdict = search.run() ? 0 : search.gaveUp ? UNDECIDED : REFUSED;
      for (let p = 0; verdict < REFUSED && p < search.pickCount; p++) {
        const isFirst = p == 0 || search.picks[p].request != search.picks[p - 1].request;
        if (isFirst) verdict = min(REFUSED - 1, verdict + search.picks[p].alternative);
      }
      this.verdicts.set(hash, (known = <f64>search.steps * VERDICTS + verdict));
    }
    const verdict = <i32>(<i64>known % VERDICTS);
    this.steps += <i32>(known / VERDICTS);
    if (verdict == UNDECIDED) this.wasUndecided = true;
    return verdict;
  }

  /** The detail is the number of a request that has too few devices, counted through all claims, or else their total. */
  private explain(claims: StaticArray<Claim>, node: Node): i32 {
    const stock = this.stockOf(node.stock);
    const site = this.prepare(stock.id);
    let number = 0;
    for (let c = 0; c < claims.length; c++) {
      const isPaid = claims[c].shared != NONE && this.has(node.stock, claims[c].shared);
      for (let r = 0; r < claims[c].requests.length; r++, number++) {
        const alternatives = claims[c].requests[r];
        let isServed = isPaid;
        for (let a = 0; !isServed && a < alternatives.length; a++)
          isServed = search.mightServe(site, alternatives[a], 1);
        if (!isServed) return refusal(Cause.Devices, number);
      }
    }
    return refusal(Cause.Devices, number);
  }
}

export const devices = new Devices();
