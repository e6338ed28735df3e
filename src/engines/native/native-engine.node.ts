// The engine on libtensorflow. Variables live in its runtime, and each program is a part of one graph.
import { type Node, type NodeOf, prune } from '../../graph/graph.js';
import { EngineError, FailedPreconditionError, NotFoundError } from '../../runtime/errors.js';
import { type Feed, sizeOf, type TensorData, type TensorType, type Value } from '../../runtime/value.js';
import { listNames } from '../../runtime/wording.js';
import type { Engine, EngineOptions, OpTiming, Program } from '../engine.js';
import { type Library, loadLibrary } from './library.node.js';
import { deviceName, type NativeEngineOptions } from './options.js';
import type { Placement } from './placement.js';
import type { Message } from './protobuf.js';
import { type Call, Runtime, type Signature } from './runtime.js';
import { TensorFlowOps } from './tensorflow-ops.js';
import { translate } from './translate.js';
import { VariableOps } from './variables.js';

// With no tensor larger than this, running ops side by side gains less than handing them between threads costs.
const LARGEST_ON_THREAD = 2 ** 15;

/** A ConfigProto. */
const sessionConfig = (threads: number | undefined): Message => ({
  // Threads within an op, and across ops.
  2: threads,
  5: threads,
  // GPU memory grows on demand, and an op that a GPU lacks runs on the CPU.
  6: { 4: true },
  7: true,
  // No Grappler: it takes x * 0 for 0 and drops checks whose result is unused, and it slows the first step.
  10: { 10: { 19: true } },
});

interface Variable {
  readonly type: TensorType;
  readonly read: Call;
  readonly write: Call;
}

export class NativeEngine implements Engine {
  /** The variables that have been written from outside, since whoever watches for that last cleared it. */
  readonly written = new Set<string>();
  readonly #runtime: Runtime;
  readonly #placement: Placement;
  readonly #variables = new Map<string, Variable>();
  /** Integer scalars as the last run left them, which spares a call to read the step. */
  readonly #counters = new Map<string, number>();
  #scopes = 0;
  #isDisposed = false;

  constructor(library: Library, placement: Placement, { threads }: EngineOptions) {
    this.#placement = placement;
    const config = { ...sessionConfig(threads), ...placement.config };
    this.#runtime = new Runtime(library, placement.target, config);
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
    // Other processes move a shared variable on.
    if (this.#placement.sharing) this.#counters.delete(name);
    return known ?? this.read(name)[0]!;
  }

  async compile(outputs: readonly Node[]): Promise<Program> {
    const ops = this.#newScope();
    const { inputs, results, counters, assignments } = translate(
      ops,
      outputs,
      this.#placement,
      (name) => this.#variable(name).type,
    );
    const isSmall = prune(outputs).every(({ op, shape }) => op === 'variable' || sizeOf(shape) <= LARGEST_ON_THREAD);
    const call = this.#prepare(ops, {
      feeds: [...inputs.values()],
      fetches: [...results.values(), ...counters.values()],
      effects: assignments,
      staysOnThread: isSmall,
    });
    const names = [...counters.keys()];
    return new NativeProgram([...inputs.keys()], [...results.keys()], (feeds, timings) => {
      const fetched = call(feeds, timings);
      for (const [place, name] of names.entries()) this.#counters.set(name, fetched[results.size + place]![0]!);
      return fetched;
    });
  }

  /** Adds ops that are not a program's, such as a cluster's own, and gives the call that runs them. */
  define(build: (ops: TensorFlowOps) => Signature): Call {
    const ops = this.#newScope();
    return this.#prepare(ops, build(ops));
  }

  devices(): string[] {
    return this.#runtime.devices().map((name) => name.slice(name.indexOf('/device:')));
  }

  /** Lets go of the session, after a peer was lost. Programs stay valid, and the next call opens a new one. */
  disconnect(): void {
    this.#counters.clear();
    this.#runtime.disconnect();
  }

  dispose(): void {
    if (!this.#isDisposed) this.#runtime.dispose();
    this.#isDisposed = true;
  }

  #declare(name: string, type: TensorType): Variable {
    const ops = this.#newScope();
    const variable = new VariableOps(ops, name, type, this.#placement.sharing);
    const value = ops.placeholder(type.dtype, type.shape);
    const [whole, assignment] = [variable.read(), variable.overwrite(value)];
    const read = this.#prepare(ops, { fetches: [whole] });
    return { type, read, write: this.#guarded(this.#runtime.prepare({ feeds: [value], effects: [assignment] })) };
  }

  #variable(name: string): Variable {
    const variable = this.#variables.get(name);
    if (!variable) throw new NotFoundError(`The engine has no variable "${name}".`);
    return variable;
  }

  #newScope(): TensorFlowOps {
    this.#checkAlive();
    return new TensorFlowOps(`s${this.#scopes++}`, this.#placement.device);
  }

  #prepare(ops: TensorFlowOps, signature: Signature): Call {
    this.#runtime.extend(ops);
    return this.#guarded(this.#runtime.prepare(signature));
  }

  /** A call on a graph that has been freed would crash the process. */
  #guarded(call: Call): Call {
    return (args, timings) => {
      this.#checkAlive();
      return call(args, timings);
    };
  }

  #checkAlive(): void {
    if (this.#isDisposed) throw new FailedPreconditionError('The engine has been disposed.');
  }
}

class NativeProgram implements Program {
  readonly #places: ReadonlyMap<Node, number>;
  #results: ReturnType<Call> = [];

  constructor(
    readonly inputs: readonly NodeOf<'input'>[],
    held: readonly Node[],
    private readonly call: Call,
  ) {
    this.#places = new Map(held.map((node, place) => [node, place]));
  }

  run(feeds: readonly Feed[]): void {
    this.#results = this.call(feeds);
  }

  profile(feeds: readonly Feed[]): OpTiming[] {
    const timings: OpTiming[] = [];
    this.#results = this.call(feeds, timings);
    return timings;
  }

  holds(node: Node): boolean {
    return this.#places.has(node);
  }

  read(node: Node): TensorData {
    return this.#results[this.#places.get(node)!]!.slice() as TensorData;
  }

  readScalar(node: Node): number {
    return this.#results[this.#places.get(node)!]![0]!;
  }

  dispose(): void {
    this.#results = [];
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
