import { getOrCreate } from "./collections.js";
import { abridge } from "./words.js";

const NAMED_SUBJECTS = 3;

/** Says each thing once, however many objects it is true of. */
export class Warnings {
  private readonly subjects = new Map<string, Set<string>>();

  /** Goes on from a list that has been worded already. */
  static of(list: readonly string[]): Warnings {
    const warnings = new Warnings();
    for (const warning of list) warnings.add(warning);
    return warnings;
  }

  add(message: string, subject?: string): void {
    const subjects = getOrCreate(this.subjects, message, () => new Set());
    if (subject !== undefined) subjects.add(subject);
  }

  list(): string[] {
    return [...this.subjects].map(([message, subjects]) =>
      subjects.size === 0 ? message : `${message}: ${abridge([...subjects], NAMED_SUBJECTS)}`,
    );
  }
}
