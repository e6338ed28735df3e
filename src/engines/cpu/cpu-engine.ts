// The default engine. It generates vector code for a graph's exact shapes: x86-64 machine code where that can run, and
// WebAssembly elsewhere. docs/performance.md explains how it works.
import { threadSupport } from '#platform/engines/cpu/threads/workers';
import { chooseTarget } from '#platform/engines/cpu/x64/host';
import type { Node } from '../../graph/graph.js';
import { InvalidArgumentError } from '../../runtime/errors.js';
import { formatType, sameType, sizeOf, type TensorData, type TensorType, type Value } from '../../runtime/value.js';
import type { Engine, EngineOptions, Program } from '../engine.js';
import { noSuchVariable } from '../errors.js';
import { CpuProgram, type Machine } from './cpu-program.js';
import { checkAddressable, Heap } from './heap.js';
import { ELEMENT_BYTES } from './kernels/cursor.js';
import { planProgram } from './plan/plan.js';
import { TARGETS, type Target } from './target.js';
import { MOST_THREADS } from './threads/protocol.js';
import { ThreadPool } from './threads/thread-pool.js';

interface Variable extends TensorType {
  readonly address: number;
}

// Threads divide a kernel's outputs among them, and few models that fit this engine can keep more threads busy.
const MOST_DEFAULT_THREADS = 8;

class CpuEngine implements Engine {
  readonly #variables = new Map<string, Variable>();
  readonly #machine: Machine;

  constructor(options: EngineOptions, limit: Target | undefined) {
    const support = threadSupport();
    const { target: name, host } = chooseTarget(limit?.name);
    const target = name === limit?.name ? limit : TARGETS[name];
    const wantedThreads = options.threads ?? Math.min(support.cores, MOST_DEFAULT_THREADS);
    const heap = new Heap(support.sharesMemory && (wantedThreads > 1 || host !== undefined), host);
    const threads = heap.isShared ? Math.min(wantedThreads, MOST_THREADS) : 1;
    this.#machine = {
      heap,
      threads,
      sharesMemory: heap.isShared,
      mayBlock: support.mayBlock,
      target: heap.isShared ? target : TARGETS.wasm,
      host,
      pool: threads > 1 ? new ThreadPool(heap.memory, threads - 1, host?.callSource) : undefined,
      programs: new Set(),
      variable: (name) => this.#find(name),
    };
  }

  checkRoom(variables: readonly TensorType[]): void {
    checkAddressable(variables.reduce((sum, { shape }) => sum + sizeOf(shape) * ELEMENT_BYTES, 0));
  }

  write(name: string, { shape, dtype, data }: Value): void {
    const { heap } = this.#machine;
    if (data.length !== sizeOf(shape)) {
      throw new InvalidArgumentError(
        `The value for "${name}" is ${formatType({ shape, dtype })}, but has ${data.length} elements.`,
      );
    }
    if (!this.#variables.has(name)) {
      this.#variables.set(name, { shape, dtype, address: heap.allocate(sizeOf(shape) * ELEMENT_BYTES).start });
    }
    const variable = this.#find(name);
    if (!sameType(variable, { shape, dtype })) {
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
    const machine = this.#machine;
    return CpuProgram.load(planProgram(outputs, machine.variable, machine), machine);
  }

  /** The memory itself is freed when the engine and its programs are garbage-collected. */
  dispose(): void {
    this.#machine.pool?.stop();
    for (const program of this.#machine.programs) program.dispose();
    this.#variables.clear();
  }

  #find(name: string): Variable {
    const variable = this.#variables.get(name);
    if (!variable) throw noSuchVariable(name);
    return variable;
  }
}

/** Uses the widest target that the machine supports, up to `limit`. */
export async function createCpuEngine(options: EngineOptions, limit?: Target): Promise<Engine> {
  return new CpuEngine(options, limit);
}

export const createWasmEngine = (options: EngineOptions): Promise<Engine> => createCpuEngine(options, TARGETS.wasm);
