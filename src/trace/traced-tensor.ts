// The tensors of a trace. They look like any other to TF.js, but hold a node instead of data, so they cannot leak.
import * as tf from '@tensorflow/tfjs';
import type { Node } from '../graph/graph.js';
import type { TraceError } from '../runtime/errors.js';
import { nest, type Value } from '../runtime/value.js';
import type { CallSite } from './call-site.js';
import { type KernelAttrs, type Layer, type Operands, storeUncounted, tfjsEngine } from './internals.js';
import type { Section } from './recording.js';

export interface KernelCall {
  readonly name: string;
  readonly operands: Operands<TracedTensor>;
  readonly attrs: KernelAttrs;
  readonly outputs: readonly TracedTensor[];
  /** The outermost layer that was being applied, other than a model. */
  readonly layer: Layer | undefined;
  /** Only in a recording that was made `withSites`. */
  readonly site: CallSite | undefined;
}

/** How a tensor was created, in TF.js's terms. `graph` means that hookstep built it from nodes. */
export type Origin =
  | { readonly kind: 'kernel'; readonly call: KernelCall; readonly output: number }
  | { readonly kind: 'constant'; readonly value: Value }
  | { readonly kind: 'input' | 'variable'; readonly name: string }
  | { readonly kind: 'random'; readonly site: number }
  | { readonly kind: 'graph' };

export interface Provenance {
  readonly section: Section;
  readonly node: Node;
  readonly origin: Origin;
  /** Whether it depends on an input, a variable or a `random` node. */
  readonly varies: boolean;
  /** Present when it holds numbers that TF.js drew while tracing. Only an initial value may. */
  readonly refusal?: (() => TraceError) | undefined;
}

let made = 0;

export class TracedTensor extends tf.Tensor {
  readonly #provenance: Provenance;
  readonly #serial = made++;
  #dataId: object | undefined;

  /** The tape identifies tensors by `id`, so each version of a variable uses the variable's id. */
  constructor(provenance: Provenance, id = tfjsEngine().nextTensorId()) {
    super([...provenance.node.shape], provenance.node.dtype, {}, id);
    this.#provenance = provenance;
  }

  static {
    // Only an op outside the trace reads this. A constant provides its data, and any other tensor throws an
    // explanation.
    Object.defineProperty(TracedTensor.prototype, 'dataId', {
      get(this: TracedTensor) {
        this.#dataId ??= storeUncounted(this.#value());
        return this.#dataId;
      },
      set() {},
    });
  }

  /** Use this instead of `instanceof`, which TF.js overrides to match anything that looks like a tensor. */
  static is(value: unknown): value is TracedTensor {
    return typeof value === 'object' && value !== null && #provenance in value;
  }

  get provenance(): Provenance {
    return this.#provenance;
  }

  /** Higher than that of every tensor that it was computed from. */
  get serial(): number {
    return this.#serial;
  }

  #value(): Value {
    return this.#provenance.section.recording.read(this);
  }

  override dataSync<D extends tf.DataType = tf.NumericDataType>(): tf.DataTypeMap[D] {
    return this.#value().data.slice() as tf.DataTypeMap[D];
  }

  // These two fail at once, on the user's line, instead of rejecting a promise that a model function cannot await.
  override data<D extends tf.DataType = tf.NumericDataType>(): Promise<tf.DataTypeMap[D]> {
    return Promise.resolve(this.dataSync<D>());
  }

  override array(): Promise<number[]> {
    return Promise.resolve(nest(this.dataSync(), this.shape) as number[]);
  }

  override dispose(): void {}
}

/** The same operands, in a list if they were, each replaced. */
export function mapOperands<From, To>(operands: Operands<From>, replace: (operand: From) => To): Operands<To> {
  const replaced = (Array.isArray(operands) ? [] : {}) as Operands<To>;
  for (const key in operands) {
    const operand = operands[key];
    if (operand != null) replaced[key] = replace(operand);
  }
  return replaced;
}

/** The tensors that `tensor` was directly computed from. */
export function operandsOf({ provenance: { origin } }: TracedTensor): TracedTensor[] {
  return origin.kind === 'kernel' ? (Object.values(origin.call.operands) as TracedTensor[]) : [];
}
