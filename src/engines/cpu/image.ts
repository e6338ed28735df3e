// A plan in the form in which it is loaded: the kernels to assemble, the steps' records, and the constants. Addresses
// are kept relative, because the scratch space moves when another program needs more of it.
import { paddedBytes } from './allocator.js';
import { ELEMENT_BYTES } from './kernels/cursor.js';
import { RECORD_FIELDS } from './kernels/driver.js';
import type { Kernel } from './kernels/kernel.js';
import type { Plan } from './plan/plan.js';
import type { Step } from './plan/steps.js';
import type { Region, View } from './plan/view.js';
import { MOST_CHUNKS } from './threads/protocol.js';

/** An address, relative to the start of the memory, of the scratch space, or of the program's own block. */
export interface Location {
  readonly base: 'memory' | 'scratch' | 'program';
  readonly offset: number;
}

// A chunk takes at least about two microseconds, because handing it to another core with its data takes up to one.
const CHUNK_CYCLES = 4000;
// More chunks per thread would not make the threads finish any closer together.
const CHUNKS_PER_THREAD = 16;

function chunksOf({ target, units, cycles }: Kernel, threads: number): number {
  // With one thread, only WebAssembly needs chunks, because V8 swaps in optimized code only between calls.
  if (threads === 1 && target.name !== 'wasm') return 1;
  const most = Math.min(units, Math.floor(cycles / CHUNK_CYCLES), CHUNKS_PER_THREAD * threads, MOST_CHUNKS);
  // Each thread gets the same number of chunks, so that its share of every tensor is the same.
  return Math.max(1, most > threads ? most - (most % threads) : most);
}

export class Image {
  /** The distinct kernels. */
  readonly kernels: { readonly kernel: Kernel; readonly tensorCount: number }[] = [];
  /** The records, which come first in the program's block. */
  readonly words: (number | Location)[] = [];
  /** Each step's name and nodes for a profile, and the offset at which its record ends. */
  readonly steps: (Pick<Step, 'name' | 'nodes'> & { readonly end: number })[] = [];
  /** The offsets of the constants, which follow the records. */
  readonly constants = new Map<Region & { kind: 'constant' | 'literal' }, number>();
  /** The estimated cycles of the steps that threads can share. */
  readonly sharedCycles: number = 0;
  /** The size of the program's block. */
  bytes: number;
  readonly #plan: Plan;
  readonly #addressOf: (variable: string) => number;

  constructor(plan: Plan, threads: number, addressOf: (variable: string) => number) {
    this.#plan = plan;
    this.#addressOf = addressOf;
    const wordCount = plan.steps.reduce((sum, { tensors }) => sum + RECORD_FIELDS.length + tensors.length, 0);
    this.bytes = paddedBytes(wordCount * ELEMENT_BYTES);

    const kernelIndices = new Map<string, number>();
    for (const { name, nodes, kernel, tensors } of plan.steps) {
      const key = `${kernel.name} ${JSON.stringify(kernel.spec)}`;
      if (!kernelIndices.has(key)) {
        kernelIndices.set(key, this.kernels.length);
        this.kernels.push({ kernel, tensorCount: tensors.length });
      }
      const fields = {
        kernel: kernelIndices.get(key)!,
        units: kernel.units,
        chunks: chunksOf(kernel, threads),
        bytes: (RECORD_FIELDS.length + tensors.length) * ELEMENT_BYTES,
      };
      this.words.push(
        ...RECORD_FIELDS.map((field) => fields[field]),
        ...tensors.map(({ view }) => this.locationOf(view)),
      );
      this.steps.push({ name, nodes, end: this.words.length * ELEMENT_BYTES });
      if (fields.chunks > 1) this.sharedCycles += kernel.cycles;
    }
  }

  /** Also reserves space in the program's block for a constant that has none yet. */
  locationOf(view: View): Location {
    const region = this.#plan.inPlace.get(view.region) ?? view.region;
    const offset = view.offset * ELEMENT_BYTES;
    switch (region.kind) {
      case 'index':
        return { base: 'memory', offset };
      case 'variable':
        return { base: 'memory', offset: this.#addressOf(region.name) + offset };
      case 'input':
      case 'scratch':
        return { base: 'scratch', offset: this.#plan.scratchOffsets.get(region)! + offset };
      case 'constant':
      case 'literal':
        if (!this.constants.has(region)) {
          this.constants.set(region, this.bytes);
          this.bytes += paddedBytes(region.size * ELEMENT_BYTES);
        }
        return { base: 'program', offset: this.constants.get(region)! + offset };
    }
  }
}
