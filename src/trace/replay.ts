// Computes the value of a traced tensor by running its kernels on the cpu backend. This serves a constant that is read,
// an initial value, and everything in a dry run.
import type { Value } from '../runtime/value.js';
import { eagerly } from './active.js';
import { tfjsEngine } from './internals.js';
import { tensorToValue, valueToTensor } from './tensors.js';
import { mapOperands, operandsOf, type TracedTensor } from './traced-tensor.js';

export class Replay {
  readonly #values = new WeakMap<TracedTensor, Value>();
  readonly #valueOfLeaf: (leaf: TracedTensor) => Value;

  /** `valueOfLeaf` is asked for each input, variable and random tensor on the way. */
  constructor(valueOfLeaf: (leaf: TracedTensor) => Value) {
    this.#valueOfLeaf = valueOfLeaf;
  }

  valueOf(tensor: TracedTensor): Value {
    const needed = new Set([tensor]);
    for (const each of needed) {
      if (!this.#values.has(each)) for (const operand of operandsOf(each)) needed.add(operand);
    }
    for (const each of [...needed].sort((a, b) => a.serial - b.serial)) {
      if (!this.#values.has(each)) this.#values.set(each, this.#compute(each));
    }
    return this.#values.get(tensor)!;
  }

  #compute(tensor: TracedTensor): Value {
    const { origin } = tensor.provenance;
    if (origin.kind === 'constant') return origin.value;
    if (origin.kind !== 'kernel') return this.#valueOfLeaf(tensor);
    const { name, operands, attrs, outputs } = origin.call;
    const results = eagerly(() => {
      const real = mapOperands(operands, (operand) => valueToTensor(this.#values.get(operand)!));
      return [tfjsEngine().runKernel(name, real, attrs)].flat().map(tensorToValue);
    });
    for (const [index, output] of outputs.entries()) this.#values.set(output, results[index]!);
    return results[origin.output]!;
  }
}
