import { InputError } from "../model/errors.js";
import { MAX_NESTING } from "./limits.js";

const LIST = Symbol("list");
const MAPPING = Symbol("mapping");
const END = Symbol("end");

/** Most paths never fork, so the first way on is held directly. */
class Branch<T> {
  value: T | undefined = undefined;
  token: unknown = undefined;
  next: Branch<T> | undefined = undefined;
  others: Map<unknown, Branch<T>> | undefined = undefined;
}

/**
 * Finds what was made of equal JSON values before, by following their tokens through a trie.
 * That is several times quicker than serialising them into a key.
 */
export class Interner<T> {
  private root = new Branch<T>();
  private branch = this.root;
  private branches = 0;

  /** It forgets everything once it holds more tokens than this. */
  constructor(private readonly capacity: number) {}

  begin(): void {
    if (this.branches > this.capacity) [this.root, this.branches] = [new Branch(), 0];
    this.branch = this.root;
  }

  add(value: unknown, depth = 0): void {
    if (typeof value !== "object" || value === null) return this.step(value);
    if (depth > MAX_NESTING) throw new InputError(`nested deeper than the limit of ${MAX_NESTING}`);
    if (Array.isArray(value)) {
      this.step(LIST);
      for (const item of value) this.add(item, depth + 1);
    } else {
      this.step(MAPPING);
      for (const key in value) {
        this.step(key);
        this.add((value as Record<string, unknown>)[key], depth + 1);
      }
    }
    this.step(END);
  }

  /** What belongs to the values added since `begin`. */
  finish(create: () => T): T {
    return (this.branch.value ??= create());
  }

  private step(token: unknown): void {
    const { branch } = this;
    let next = branch.token === token ? branch.next : branch.others?.get(token);
    if (!next) {
      next = new Branch();
      this.branches++;
      if (branch.next) (branch.others ??= new Map()).set(token, next);
      else [branch.token, branch.next] = [token, next];
    }
    this.branch = next;
  }
}
