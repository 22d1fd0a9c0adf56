import { readFileSync } from "node:fs";

interface Exports {
  readonly memory: WebAssembly.Memory;
  reserveInput(count: number): number;
  run(count: number): number;
  outputAddress(): number;
  __collect(): void;
}

/** Everything that a kernel is given for one call. */
export interface Task {
  /** The log's identity. A kernel that has run a part of it already runs only the rest. */
  readonly logId: number;
  /** The cluster and every change to it since, and the definitions that the work refers to. */
  readonly log: Float64Array;
  /** The questions, which leave the cluster as they found it. */
  readonly work: Float64Array;
  /** Calls of one series see what the earlier ones have kept. Any other call finds the cluster as the log has it. */
  readonly series?: number;
  readonly keeps?: boolean;
  /** The kernel counts the turns that it has finished in here. */
  readonly progress?: Int32Array | undefined;
}

/** Generous estimates of what is allocated for one number of a tape, and of an answer. */
const [GARBAGE_BYTES_PER_READ, GARBAGE_BYTES_PER_ANSWER] = [128, 16];
/** Without this limit, work that allocates far more than estimated would make the memory, and so its allowance, grow for ever. */
const MAX_GARBAGE_BYTES = 2 ** 26;
/** A collection visits the whole cluster, which is not worth it for less. */
const MIN_GARBAGE_BYTES = 2 ** 23;

let compiled: WebAssembly.Module | undefined;

/** One instance of the WebAssembly kernel, with its own copy of a cluster. */
export class Kernel {
  private exports = this.instantiate();
  private logId: number | undefined;
  private logLength = 0;
  /** The series whose changes have been kept. */
  private keptFor: number | undefined;
  private garbageBytes = 0;
  private progress: Int32Array | undefined;

  solve({ logId, log, work, series, keeps, progress }: Task): Float64Array {
    // A log only grows, so a shorter one is an older view of the cluster, which has to be read from its start.
    if (logId !== this.logId || log.length < this.logLength) this.logLength = 0;
    if (this.keptFor !== undefined && this.keptFor !== series) [this.logLength, this.keptFor] = [0, undefined];
    if (keeps) this.keptFor = series;
    this.progress = progress;
    try {
      this.run(log.subarray(this.logLength));
      [this.logId, this.logLength] = [logId, log.length];
      return this.run(work).slice();
    } catch (error) {
      // An instance that has trapped may have stopped halfway through any change.
      [this.exports, this.logId, this.garbageBytes] = [this.instantiate(), undefined, 0];
      throw error;
    }
  }

  /** The answer is valid until the next call. */
  run(tape: Float64Array): Float64Array {
    const { exports } = this;
    this.collectIfDue();
    const input = exports.reserveInput(tape.length) >>> 0;
    new Float64Array(exports.memory.buffer, input, tape.length).set(tape);
    const length = exports.run(tape.length);
    this.garbageBytes += tape.length * GARBAGE_BYTES_PER_READ + length * GARBAGE_BYTES_PER_ANSWER;
    return new Float64Array(exports.memory.buffer, exports.outputAddress() >>> 0, length);
  }

  /** The kernel never collects while it solves. Between calls it does, well before garbage could make it grow. */
  private collectIfDue(): void {
    if (this.garbageBytes < MIN_GARBAGE_BYTES) return;
    if (this.garbageBytes < Math.min(MAX_GARBAGE_BYTES, this.exports.memory.buffer.byteLength / 4)) return;
    this.exports.__collect();
    this.garbageBytes = 0;
  }

  private instantiate(): Exports {
    compiled ??= new WebAssembly.Module(readFileSync(new URL("../kernel.wasm", import.meta.url)));
    const instance = new WebAssembly.Instance(compiled, {
      env: {
        abort: (message: number, file: number, line: number): never => {
          throw new Error(`kernel fault at ${this.textAt(file)}:${line}: ${this.textAt(message)}`);
        },
      },
      host: { reportProgress: (done: number) => this.progress && Atomics.store(this.progress, 0, done) },
    });
    return instance.exports as unknown as Exports;
  }

  /** An AssemblyScript string is UTF-16, with its length in bytes just before it. */
  private textAt(address: number): string {
    const { buffer } = this.exports.memory;
    return address === 0
      ? ""
      : Buffer.from(buffer, address, new DataView(buffer).getUint32(address - 4, true)).toString("utf16le");
  }
}
