// The default engine: WebAssembly SIMD, generated for a graph's exact shapes. docs/performance.md tells how it works.
import { threadSupport } from '#platform/engines/cpu/threads/workers';
import type { Node } from '../../graph/graph.js';
import { InvalidArgumentError } from '../../runtime/errors.js';
import { formatType, sameShape, sizeOf, type TensorData, type TensorType, type Value } from '../../runtime/value.js';
import type { Engine, EngineOptions, Program } from '../engine.js';
import { noSuchVariable } from '../errors.js';
import { CpuProgram, type Machine } from './cpu-program.js';
import { Heap } from './heap.js';
import { ELEMENT_BYTES } from './kernels/cursor.js';
import { planProgram } from './plan/plan.js';
import { ThreadPool } from './threads/thread-pool.js';

interface Variable extends TensorType {
  readonly address: number;
}

// Steps are cut by their outputs, and few models of the size that fits here keep more threads busy.
const MOST_DEFAULT_THREADS = 8;

class CpuEngine implements Engine {
  readonly #variables = new Map<string, Variable>();
  readonly #machine: Machine;

  constructor(options: EngineOptions) {
    const support = threadSupport();
    const threads = support.sharesMemory ? (options.threads ?? Math.min(support.cores, MOST_DEFAULT_THREADS)) : 1;
    const sharesMemory = threads > 1;
    const heap = new Heap(sharesMemory);
    this.#machine = {
      heap,
      threads,
      sharesMemory,
      mayBlock: support.mayBlock,
      pool: sharesMemory ? new ThreadPool(heap.memory, threads - 1) : undefined,
      addressOf: (name) => this.#find(name).address,
    };
  }

  write(name: string, { shape, dtype, data }: Value): void {
    const { heap } = this.#machine;
    if (!this.#variables.has(name)) {
      this.#variables.set(name, { shape, dtype, address: heap.allocate(sizeOf(shape) * ELEMENT_BYTES).start });
    }
    const variable = this.#find(name);
    if (variable.dtype !== dtype || !sameShape(variable.shape, shape)) {
      throw new InvalidArgumentError(
        `The variable "${name}" is ${formatType(variable)}, and cannot take ${formatType({ shape, dtype })}.`,
      );
    }
    heap.write(variable.address, dtype, data);
  }

  read(name: string): TensorData {
    const { address, shape, dtype } = this.#find(name);
    return this.#machine.heap.read(address, sizeOf(shape), dtype);
  }

  readScalar(name: string): number {
    const { address, dtype } = this.#find(name);
    return this.#machine.heap.readScalar(address, dtype);
  }

  async compile(outputs: readonly Node[]): Promise<Program> {
    return CpuProgram.load(
      planProgram(outputs, (name) => this.#find(name)),
      this.#machine,
    );
  }

  /** The memory itself goes when the engine and its programs are collected. */
  dispose(): void {
    this.#machine.pool?.stop();
    this.#variables.clear();
  }

  #find(name: string): Variable {
    const variable = this.#variables.get(name);
    if (!variable) throw noSuchVariable(name);
    return variable;
  }
}

export async function createCpuEngine(options: EngineOptions): Promise<Engine> {
  return new CpuEngine(options);
}
