// A compiled graph. A run copies the feeds into the engine's memory, and makes one call into WebAssembly.
import type { Node, NodeOf } from '../../graph/graph.js';
import { FailedPreconditionError } from '../../runtime/errors.js';
import { type Feed, sizeOf, type TensorData, type TensorType, Value } from '../../runtime/value.js';
import { runHostCall } from '../../trace/host-call.js';
import type { OpTiming, Program } from '../engine.js';
import { idOutside } from '../errors.js';
import type { Block } from './allocator.js';
import { assemble } from './assemble.js';
import type { Heap } from './heap.js';
import { Image, type Location } from './image.js';
import { ELEMENT_BYTES } from './kernels/cursor.js';
import type { DriverExports, DriverOptions } from './kernels/driver.js';
import type { LoadedCode, MachineCodeHost } from './machine-code.js';
import type { Hardware } from './plan/operations.js';
import type { Plan } from './plan/plan.js';
import { NO_PROGRAM } from './threads/protocol.js';
import { SharingTrials } from './threads/sharing-trials.js';
import type { ThreadPool } from './threads/thread-pool.js';

/** The parts of an engine that its programs use. */
export interface Machine extends DriverOptions, Hardware {
  readonly heap: Heap;
  readonly pool: ThreadPool | undefined;
  readonly host: MachineCodeHost | undefined;
  /** The programs that have not been disposed. */
  readonly programs: Set<Program>;
  variable(name: string): TensorType & { readonly address: number };
}

// Up to this many elements, a loop is faster than the call into `TypedArray.prototype.set`.
const SHORT_FEED = 8;

function rejectId(id: number, rowCount: number): never {
  throw idOutside(id, rowCount);
}

export class CpuProgram implements Program {
  readonly inputs: readonly NodeOf<'input'>[];
  readonly #machine: Machine;
  readonly #block: Block;
  readonly #words: Image['words'];
  readonly #steps: Image['steps'];
  readonly #sharedCycles: number;
  /** Present if the engine has workers and the program has steps that they can share. */
  readonly #trials: SharingTrials | undefined;
  readonly #inputLocations: readonly Location[];
  readonly #held: ReadonlyMap<Node, Location>;
  readonly #hostCalls: readonly { node: NodeOf<'hostCall'>; operands: Location[]; result: Location }[];
  #code: { readonly module: WebAssembly.Module; readonly run: DriverExports['run'] } | undefined;
  #machineCode: LoadedCode | undefined;
  #feedTargets: (Float32Array | Int32Array)[] = [];
  #linkedVersion = -1;
  #isDisposed = false;

  static async load(plan: Plan, machine: Machine): Promise<CpuProgram> {
    const image = new Image(plan, machine.threads, (name) => machine.variable(name).address);
    const program = new CpuProgram(plan, image, machine);
    try {
      await program.#instantiate(image);
    } catch (error) {
      program.dispose();
      throw error;
    }
    return program;
  }

  private constructor(plan: Plan, image: Image, machine: Machine) {
    this.#machine = machine;
    this.inputs = [...plan.inputs.keys()];
    this.#inputLocations = [...plan.inputs.values()].map((view) => image.locationOf(view));
    this.#held = new Map([...plan.held].map(([node, view]) => [node, image.locationOf(view)]));
    this.#hostCalls = plan.hostCalls.map(({ node, operands, result }) => ({
      node,
      operands: operands.map((view) => image.locationOf(view)),
      result: image.locationOf(result),
    }));
    this.#words = image.words;
    this.#steps = image.steps;
    this.#sharedCycles = image.sharedCycles;
    this.#trials = machine.pool && image.sharedCycles > 0 ? new SharingTrials() : undefined;

    const { heap } = machine;
    heap.reserveScratch(plan.scratchBytes);
    this.#block = heap.allocate(image.bytes);
    for (const [region, offset] of image.constants) {
      if (region.kind === 'constant') heap.write(this.#block.start + offset, region.dtype, region.data);
      else heap.write(this.#block.start + offset, 'int32', Int32Array.of(region.bits));
    }
    machine.programs.add(this);
  }

  run(feeds: readonly Feed[]): void {
    const trials = this.#trials;
    const startMs = trials ? performance.now() : 0;
    this.#feed(feeds);
    const { start } = this.#block;
    this.#code!.run(start, start + this.#words.length * ELEMENT_BYTES, this.#callWorkers());
    trials?.noteRun(performance.now() - startMs);
  }

  profile(feeds: readonly Feed[]): OpTiming[] {
    this.#feed(feeds);
    const programId = this.#callWorkers();
    const { start } = this.#block;
    return this.#steps.map(({ name, nodes, end }, index) => {
      const startMs = performance.now();
      this.#code!.run(start + (this.#steps[index - 1]?.end ?? 0), start + end, programId);
      return { name, nodes, startMs, durationMs: performance.now() - startMs };
    });
  }

  holds(node: Node): boolean {
    return this.#held.has(node);
  }

  read(node: Node): TensorData {
    return this.#machine.heap.read(this.#addressOf(this.#held.get(node)!), sizeOf(node.shape), node.dtype);
  }

  readScalar(node: Node): number {
    return this.#machine.heap.readScalar(this.#addressOf(this.#held.get(node)!), node.dtype);
  }

  /** A run ends only when every worker has finished its chunks, so no thread can still be in the machine code. */
  dispose(): void {
    if (this.#machine.programs.delete(this)) this.#machine.heap.free(this.#block);
    this.#machineCode?.free();
    this.#isDisposed = true;
  }

  async #instantiate({ kernels }: Image): Promise<void> {
    const { heap, host } = this.#machine;
    const { moduleBytes, machineCode } = assemble(kernels, this.#machine, (code) => host!.load(code, heap.memory));
    this.#machineCode = machineCode;
    const imports = {
      memory: heap.memory,
      pow: Math.pow,
      remainder: (a: number, b: number) => a % b,
      microseconds: () => 1000 * performance.now(),
      rejectId,
      hostCall: this.#callHost.bind(this),
      machineCode: (record: number, begin: number, end: number, thread: number, address: number) =>
        host!.call(record, begin, end, thread, address),
    };
    const { module, instance } = await WebAssembly.instantiate(moduleBytes, { host: imports });
    this.#code = { module, run: instance.exports.run as DriverExports['run'] };
  }

  #addressOf({ base, offset }: Location): number {
    if (base === 'scratch') return this.#machine.heap.scratchStart + offset;
    return base === 'program' ? this.#block.start + offset : offset;
  }

  #feed(feeds: readonly Feed[]): void {
    // A disposed program's records may have been overwritten, and its machine code has been freed.
    if (this.#isDisposed) throw new FailedPreconditionError('This program has been disposed, and cannot run.');
    const { heap } = this.#machine;
    if (this.#linkedVersion !== heap.version) this.#link();
    for (let index = 0; index < feeds.length; index++) {
      const feed = feeds[index]!;
      const target = this.#feedTargets[index]!;
      if (feed.dtype === 'bool') heap.write(this.#addressOf(this.#inputLocations[index]!), 'bool', feed.data);
      else if (feed.copyTo) feed.copyTo(target);
      else if (target.length > SHORT_FEED) target.set(feed.data);
      else for (let index = 0; index < target.length; index++) target[index] = feed.data[index]!;
    }
  }

  /** Writes the steps' records, with the current address of each tensor. */
  #link(): void {
    const { heap } = this.#machine;
    const records = heap.elements(this.#block.start, this.#words.length, 'int32');
    for (const [index, word] of this.#words.entries()) {
      records[index] = typeof word === 'number' ? word : this.#addressOf(word);
    }
    this.#feedTargets = this.inputs.map(({ shape, dtype }, index) =>
      heap.elementsToCopy(this.#addressOf(this.#inputLocations[index]!), sizeOf(shape), dtype),
    );
    this.#linkedVersion = heap.version;
  }

  /** Assigns the workers to this program, and returns the id under which the run offers them its chunks. */
  #callWorkers(): number {
    return this.#trials?.shouldShare ? this.#machine.pool!.serve(this.#code!.module, this.#sharedCycles) : NO_PROGRAM;
  }

  #callHost(call: number): void {
    const { heap } = this.#machine;
    const { node, operands, result } = this.#hostCalls[call]!;
    const values = node.inputs.map(
      ({ shape, dtype }, index) =>
        new Value(shape, dtype, heap.read(this.#addressOf(operands[index]!), sizeOf(shape), dtype)),
    );
    heap.write(this.#addressOf(result), node.dtype, runHostCall(node.attrs, values));
  }
}
