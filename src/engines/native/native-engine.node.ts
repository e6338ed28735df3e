// The engine on libtensorflow. Variables live in its runtime, and each program is a part of one graph.

import { type Node, type NodeOf, prune } from '../../graph/graph.js';
import { EngineError } from '../../runtime/errors.js';
import { type Feed, sizeOf, type TensorData, type TensorType, type Value } from '../../runtime/value.js';
import { listNames } from '../../runtime/wording.js';
import type { Engine, EngineOptions, OpTiming, Program } from '../engine.js';
import { noSuchVariable } from '../errors.js';
import { CONFIG, EXPERIMENTAL, GPU_OPTIONS, GRAPH_OPTIONS, REWRITER_CONFIG } from './fields.js';
import { type Library, loadLibrary, type Pointer } from './library.node.js';
import { deviceName, type NativeEngineOptions } from './options.js';
import type { Placement } from './placement.js';
import type { Message } from './protobuf.js';
import { type Call, Runtime, type Signature } from './runtime.js';
import { TensorFlowOps } from './tensorflow-ops.js';
import { translate } from './translate.js';
import { VariableOps } from './variables.js';

// If no tensor is larger than this, running ops in parallel gains less than it costs to pass them between threads.
const LARGEST_ON_THREAD = 2 ** 15;
const isSmall = ({ shape }: Node): boolean => sizeOf(shape) <= LARGEST_ON_THREAD;

// Freeing disposed programs copies every variable and makes the other programs start cold, so the engine waits until
// there are this many.
const MOST_DISPOSED_PROGRAMS = 16;

/** A ConfigProto. */
const sessionConfig = (threads: number | undefined): Message => ({
  [CONFIG.intraOpThreads]: threads,
  [CONFIG.interOpThreads]: threads,
  // GPU memory grows on demand, and an op that a GPU lacks runs on the CPU.
  [CONFIG.gpuOptions]: { [GPU_OPTIONS.allowGrowth]: true },
  [CONFIG.allowSoftPlacement]: true,
  // Grappler is off, because it folds x * 0 to 0, drops checks whose result is unused, and slows the first step.
  [CONFIG.graphOptions]: { [GRAPH_OPTIONS.rewriteOptions]: { [REWRITER_CONFIG.disableMetaOptimizer]: true } },
});

/**
 * The ConfigProto fields for the single-threaded executor, which takes a tenth less time for a small step. But it
 * applies to a whole session, supports only one device, and can neither branch nor time its ops.
 */
const SERIAL_EXECUTOR: Message = { [CONFIG.experimental]: { [EXPERIMENTAL.executorType]: 'SINGLE_THREADED_EXECUTOR' } };

interface Variable {
  readonly type: TensorType;
  readonly read: Call;
  readonly write: Call;
}

export class NativeEngine implements Engine {
  /** The variables that were passed to `write` since the set's reader last cleared it. */
  readonly written = new Set<string>();
  readonly #runtime: Runtime;
  readonly #placement: Placement;
  readonly #variables = new Map<string, Variable>();
  /** The values of integer scalars after the last run. They save a call into TensorFlow to read the step. */
  readonly #counters = new Map<string, number>();
  readonly #config: Message;
  /** The first program decides this. Once anything has needed the general executor, the engine keeps it. */
  #executor: 'serial' | 'general' | undefined;
  #scopes = 0;

  constructor(library: Library, placement: Placement, { threads }: EngineOptions) {
    this.#placement = placement;
    this.#config = { ...sessionConfig(threads), ...placement.config };
    this.#runtime = new Runtime(library, placement.target, this.#config);
  }

  write(name: string, value: Value): void {
    const { shape, dtype } = value;
    if (!this.#variables.has(name)) this.#variables.set(name, this.#declare(name, { shape, dtype }));
    this.#counters.delete(name);
    this.written.add(name);
    if (this.#placement.sharing?.ownsVariables !== false) this.#variable(name).write([value]);
  }

  read(name: string): TensorData {
    return this.#variable(name).read([])[0] as TensorData;
  }

  readScalar(name: string): number {
    const known = this.#counters.get(name);
    // Other processes may advance a shared variable.
    if (this.#placement.sharing) this.#counters.delete(name);
    return known ?? this.read(name)[0]!;
  }

  async compile(outputs: readonly Node[]): Promise<Program> {
    // A cluster's session must stay open, and it ends with its training call anyway.
    if (!this.#placement.target && this.#runtime.unwantedParts >= MOST_DISPOSED_PROGRAMS) {
      this.#keepingVariables(() => this.#runtime.rebuild());
    }
    const ops = this.#newScope();
    const { inputs, fetches, results, counters, assignments } = translate(ops, outputs, this.#placement, {
      typeOf: (name) => this.#variable(name).type,
      lowestIn: (name) => (this.read(name) as Float32Array).reduce((a, b) => Math.min(a, b), Number.POSITIVE_INFINITY),
    });
    const nodes = prune(outputs);
    this.#chooseExecutor({ mayBeSerial: nodes.every(isSmall) && !ops.hasBranches });
    const release = this.#runtime.extend(ops);
    const call = this.#runtime.prepare({
      feeds: [...inputs.values()],
      fetches,
      effects: assignments,
      // A table that is only used for lookups costs no more when it is large.
      staysOnThread: nodes.every((node) => node.op === 'variable' || isSmall(node)),
    });
    const run: Call = (feeds, timings) => {
      if (timings) this.#chooseExecutor({ mayBeSerial: false });
      const fetched = call(feeds, timings);
      for (const [name, index] of counters) this.#counters.set(name, fetched[index]![0]!);
      return fetched;
    };
    return new NativeProgram([...inputs.keys()], results, run, release);
  }

  /** Adds ops that belong to no program, such as a cluster's own, and returns the call that runs them. */
  define(build: (ops: TensorFlowOps) => Signature): Call {
    const ops = this.#newScope();
    const signature = build(ops);
    this.#runtime.extend(ops);
    return this.#runtime.prepare(signature);
  }

  /** The TF_Session. Closing it from another thread is the only way to interrupt a call. */
  session(): Pointer {
    return this.#runtime.session();
  }

  devices(): string[] {
    return this.#runtime.devices().map((name) => name.slice(name.indexOf('/device:')));
  }

  /** Closes the session after a peer was lost. Programs stay valid, and the next call opens a new session. */
  disconnect(): void {
    this.#counters.clear();
    this.#runtime.disconnect();
  }

  dispose(): void {
    this.#runtime.dispose();
  }

  #declare(name: string, type: TensorType): Variable {
    const ops = this.#newScope();
    const variable = new VariableOps(ops, name, type, this.#placement.sharing);
    const value = ops.placeholder(type.dtype, type.shape);
    const [whole, assignment] = [variable.read(), variable.overwrite(value)];
    this.#runtime.extend(ops);
    const read = this.#runtime.prepare({ fetches: [whole] });
    return { type, read, write: this.#runtime.prepare({ feeds: [value], effects: [assignment] }) };
  }

  #variable(name: string): Variable {
    const variable = this.#variables.get(name);
    if (!variable) throw noSuchVariable(name);
    return variable;
  }

  #newScope(): TensorFlowOps {
    return new TensorFlowOps(`s${this.#scopes++}`, this.#placement.device);
  }

  #chooseExecutor({ mayBeSerial }: { mayBeSerial: boolean }): void {
    if (this.#executor === 'serial' && !mayBeSerial) {
      this.#executor = 'general';
      this.#keepingVariables(() => this.#runtime.reconfigure(this.#config));
    } else if (this.#executor === undefined) {
      const isSerial = mayBeSerial && !this.#placement.target && this.devices().length === 1;
      this.#executor = isSerial ? 'serial' : 'general';
      if (isSerial) this.#keepingVariables(() => this.#runtime.reconfigure({ ...this.#config, ...SERIAL_EXECUTOR }));
    }
  }

  /** Variables live in the session, so this saves them before `endSession` and restores them afterwards. */
  #keepingVariables(endSession: () => void): void {
    const kept = [...this.#variables.values()];
    const values = kept.map(({ type, read }) => ({ ...type, data: read([])[0]! }));
    endSession();
    for (const [index, { write }] of kept.entries()) write([values[index]!]);
  }
}

class NativeProgram implements Program {
  #results: ReturnType<Call> = [];

  constructor(
    readonly inputs: readonly NodeOf<'input'>[],
    private readonly indices: ReadonlyMap<Node, number>,
    private readonly call: Call,
    private readonly release: () => void,
  ) {}

  run(feeds: readonly Feed[]): void {
    this.#results = this.call(feeds);
  }

  profile(feeds: readonly Feed[]): OpTiming[] {
    const timings: OpTiming[] = [];
    this.#results = this.call(feeds, timings);
    return timings;
  }

  holds(node: Node): boolean {
    return this.indices.has(node);
  }

  read(node: Node): TensorData {
    return this.#results[this.indices.get(node)!]!.slice() as TensorData;
  }

  readScalar(node: Node): number {
    return this.#results[this.indices.get(node)!]![0]!;
  }

  dispose(): void {
    this.#results = [];
    this.release();
  }
}

export async function createNativeEngine(options: EngineOptions & NativeEngineOptions): Promise<NativeEngine> {
  const device = deviceName(options);
  const engine = new NativeEngine(await loadLibrary(), { target: '', device }, options);
  const devices = device ? engine.devices() : [device];
  if (devices.includes(device)) return engine;
  engine.dispose();
  const known = devices.map((name) => name.replace('/device:', '').toLowerCase());
  throw new EngineError(
    `There is no device "${options.device}". This libtensorflow has ${listNames(known)}. A GPU needs a build for CUDA.`,
  );
}
