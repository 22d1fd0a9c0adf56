import type { TapeReader, TapeWriter } from "./tape.js";

/** Something to ask a kernel: the commands, and beside them the reading of their answer. A `Session` makes these. */
export interface Question<T> {
  write(tape: TapeWriter): void;
  read(answer: TapeReader): T;
}

/** A change to the kernel's cluster, which lasts until the end of the call unless it is kept. */
export type Step = Question<void>;

export function step(write: Step["write"]): Step {
  return { write, read() {} };
}

/** Asks in order, in one call. Each question finds the cluster as those before it have left it. */
export function inOrder<const T extends readonly unknown[]>(questions: {
  readonly [K in keyof T]: Question<T[K]>;
}): Question<T> {
  return {
    write(tape) {
      for (const question of questions) question.write(tape);
    },
    read: (answer) => questions.map((question) => question.read(answer)) as unknown as T,
  };
}

export function after<T>(steps: readonly Step[], question: Question<T>): Question<T> {
  if (steps.length === 0) return question;
  return {
    write(tape) {
      for (const each of steps) each.write(tape);
      question.write(tape);
    },
    read: (answer) => question.read(answer),
  };
}

export function mapped<T, U>(question: Question<T>, use: (value: T) => U): Question<U> {
  return { write: (tape) => question.write(tape), read: (answer) => use(question.read(answer)) };
}
