// The slow reference engine, which runs one TF.js op after another on the active backend. Between runs it holds only
// plain arrays, so it has no tensor to leak and is unaffected by a change of backend.
import * as tf from '@tensorflow/tfjs';
import { isAssignment, type Node, type NodeOf, prune } from '../../graph/graph.js';
import { type Feed, sizeOf, type TensorData, Value } from '../../runtime/value.js';
import type { Engine, OpTiming, Program } from '../engine.js';
import { noSuchVariable } from '../errors.js';
import { OPERATIONS, toTensor, toValue } from './operations.js';
import { checkIds } from './rows.js';

class TfjsEngine implements Engine {
  readonly #variables = new Map<string, Value>();

  write(name: string, { shape, dtype, data }: Value): void {
    this.#variables.set(name, new Value(shape, dtype, data.slice()));
  }

  read(name: string): TensorData {
    return this.variable(name).data.slice();
  }

  readScalar(name: string): number {
    return this.variable(name).data[0]!;
  }

  async compile(outputs: readonly Node[]): Promise<Program> {
    await tf.ready();
    return new TfjsProgram(this, outputs);
  }

  dispose(): void {
    this.#variables.clear();
  }

  /** The variable's own storage, not a copy. Only the engine's programs use this. */
  variable(name: string): Value {
    const value = this.#variables.get(name);
    if (!value) throw noSuchVariable(name);
    return value;
  }
}

class TfjsProgram implements Program {
  readonly inputs: readonly NodeOf<'input'>[];
  readonly #engine: TfjsEngine;
  readonly #nodes: readonly Node[];
  readonly #assignments: readonly (NodeOf<'assign'> | NodeOf<'assignRows'>)[];
  readonly #held: ReadonlySet<Node>;
  #results = new Map<Node, TensorData>();

  constructor(engine: TfjsEngine, outputs: readonly Node[]) {
    this.#engine = engine;
    this.#nodes = prune(outputs);
    this.inputs = this.#nodes.filter((node) => node.op === 'input');
    this.#assignments = this.#nodes.filter(isAssignment);
    this.#held = new Set([...outputs, ...this.#nodes.filter(({ shape }) => shape.length === 0)]);
  }

  run(feeds: readonly Feed[]): void {
    this.#run(feeds);
  }

  profile(feeds: readonly Feed[]): OpTiming[] {
    const timings: OpTiming[] = [];
    this.#run(feeds, timings);
    return timings;
  }

  holds(node: Node): boolean {
    return this.#held.has(node);
  }

  read(node: Node): TensorData {
    return this.#results.get(node)!.slice();
  }

  readScalar(node: Node): number {
    return this.#results.get(node)![0]!;
  }

  dispose(): void {
    this.#results.clear();
  }

  #run(feeds: readonly Feed[], timings?: OpTiming[]): void {
    const wanted = [...this.#held, ...this.#assignments.flatMap(({ inputs }) => inputs)];
    const tensors = new Map<Node, tf.Tensor>();
    tf.tidy(() => {
      for (const node of this.#nodes) {
        const startMs = performance.now();
        const operands = node.inputs.map((input) => tensors.get(input)!);
        tensors.set(
          node,
          tf.tidy(() => tf.reshape(this.#compute(node, operands, feeds), [...node.shape])),
        );
        if (operands.length > 0)
          timings?.push({ name: node.op, nodes: [node], startMs, durationMs: performance.now() - startMs });
      }
      this.#results = new Map(wanted.map((node) => [node, toValue(tensors.get(node)!).data]));
    });
    this.#assign();
  }

  #compute(node: Node, operands: tf.Tensor[], feeds: readonly Feed[]): tf.Tensor {
    if (node.op === 'input') return toTensor(feeds[this.inputs.indexOf(node)]!);
    if (node.op === 'variable') return toTensor(this.#engine.variable(node.attrs.name));
    if (node.op === 'assignRows') checkIds(operands[0]!.dataSync(), this.#engine.variable(node.attrs.name).shape[0]!);
    // Several TF.js ops refuse an empty tensor.
    if (sizeOf(node.shape) === 0) return toTensor(Value.zeros(node));
    return OPERATIONS[node.op](node as never, ...operands);
  }

  #assign(): void {
    for (const { op, attrs, inputs } of this.#assignments) {
      const { data, shape } = this.#engine.variable(attrs.name);
      const [first, rows] = inputs.map((input) => this.#results.get(input)!);
      if (op === 'assign') {
        data.set(first!);
        continue;
      }
      const width = sizeOf(shape.slice(1));
      for (const [index, id] of first!.entries())
        data.set(rows!.subarray(index * width, (index + 1) * width), id * width);
    }
  }
}

export function createTfjsEngine(): Engine {
  return new TfjsEngine();
}
