// The driver runs a program as a list of records in memory. Each record is one step: it names a kernel and holds the
// addresses of its tensors. So a module's size depends on the number of distinct kernels, not on the graph's length.
import { buildFunction, type I32, type Int, loopWhile, mutable, when } from '../ir/builder.js';
import type { FunctionCode } from '../ir/code.js';
import { callIndirect, forRange, i32 } from '../ir/instructions.js';
import { TARGETS } from '../target.js';
import { serveChunks, shareChunks } from '../threads/protocol.js';
import { ELEMENT_BYTES } from './cursor.js';
import type { Kernel } from './kernel.js';

/** The words at the start of a step's record. The addresses follow. */
export const RECORD_FIELDS = ['kernel', 'units', 'chunks', 'bytes'] as const;

export interface DriverExports {
  /** Runs the steps whose records lie from `first` up to `end`. */
  run(first: number, end: number, programId: number): void;
}

export interface DriverOptions {
  readonly threads: number;
  readonly sharesMemory: boolean;
  /** Whether the calling thread may sleep, which a page's main thread may not. */
  readonly mayBlock: boolean;
}

const field = (record: I32, name: (typeof RECORD_FIELDS)[number]): I32 =>
  i32.load(record, RECORD_FIELDS.indexOf(name) * ELEMENT_BYTES);

/** Chunks get equal numbers of units, to within one. */
function runChunk(record: I32, chunk: I32, thread: Int): void {
  const [units, chunks] = [field(record, 'units'), field(record, 'chunks')];
  const [each, spare] = [i32.divU(units, chunks), i32.remU(units, chunks)];
  const startOf = (index: I32) => i32.add(i32.mul(each, index), i32.divU(i32.mul(spare, index), chunks));
  callIndirect(field(record, 'kernel'), record, startOf(chunk), startOf(i32.add(chunk, 1)), thread);
}

function run({ threads, mayBlock }: DriverOptions, first: I32, end: I32, programId: I32): void {
  const record = mutable(first);
  loopWhile(
    () => i32.ne(record, end),
    () => {
      const chunks = field(record, 'chunks');
      const runWhole = () => callIndirect(field(record, 'kernel'), record, 0, field(record, 'units'), 0);
      // A single thread runs chunk by chunk too: V8 swaps in optimized code between calls, never during one.
      const runAlone = () => forRange(0, chunks, (chunk) => runChunk(record, chunk, 0));
      const share = () => shareChunks({ threads, programId, runChunk }, record, chunks, mayBlock);
      const runInChunks = threads > 1 ? () => when(programId, share, runAlone) : runAlone;
      when(i32.eq(chunks, 1), runWhole, runInChunks);
      record.set(i32.add(record, field(record, 'bytes')));
    },
  );
}

/** The kernel as a function of a step's record and of a range of its units. */
export function kernelFunction(kernel: Kernel, tensorCount: number): FunctionCode {
  return buildFunction(kernel.target, (record, begin, end, thread) => {
    const addressOf = (_: unknown, tensor: number) => i32.load(record, (RECORD_FIELDS.length + tensor) * ELEMENT_BYTES);
    kernel.emit(Array.from({ length: tensorCount }, addressOf), { begin, end, thread });
  });
}

/** The functions that a module exports: `run` for the calling thread, and `serve` for workers. */
export function driverFunctions(options: DriverOptions): Record<string, FunctionCode> {
  const { threads } = options;
  const serve = (programId: I32, thread: I32) => serveChunks({ threads, programId, runChunk }, thread);
  return {
    run: buildFunction(TARGETS.wasm, (first, end, programId) => run(options, first, end, programId)),
    ...(threads > 1 && { serve: buildFunction(TARGETS.wasm, serve) }),
  };
}
