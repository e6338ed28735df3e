// What optimizers, feature columns and `fit` may do to the trace that is being recorded.
import type * as tf from '@tensorflow/tfjs';
import type { Graph, Node } from '../graph/graph.js';
import { HookstepError, messageOf } from '../runtime/errors.js';
import { formatType, type TensorType } from '../runtime/value.js';
import type { VariableInfo } from '../runtime/variables.js';
import { recordingFor } from './active.js';
import { CallSite, errorAt } from './call-site.js';
import { offTape, tfjsEngine, variableOf } from './internals.js';
import { warnOfMissingRegularizers } from './layers/regularizers.js';
import type { Recording } from './recording.js';
import type { Encoder } from './trace.js';
import { TracedTensor } from './traced-tensor.js';
import { numbered } from './variables/names.js';

/** A variable, a layer's weight, or the name of either. */
export type VariableLike = tf.Variable | tf.LayerVariable | string;

/** Throws a TraceError that names `caller` outside a traced function. */
export function currentTrace(caller: string): TraceContext {
  return new TraceContext(recordingFor(caller));
}

export class TraceContext {
  readonly graph: Graph;
  readonly replicas: number;
  readonly #recording: Recording;

  constructor(recording: Recording) {
    this.#recording = recording;
    this.graph = recording.graph;
    this.replicas = recording.options.replicas;
  }

  nodeOf(tensor: tf.Tensor): Node {
    return this.#recording.nodeOf(tensor);
  }

  /** Gradients do not pass from the tensor to whatever the node was computed from. */
  tensorOf(node: Node): tf.Tensor {
    return this.#recording.tensor(
      node,
      node.op === 'variable' ? { kind: 'variable', ...node.attrs } : { kind: 'graph' },
    );
  }

  variableOf(variable: VariableLike): tf.Variable {
    return typeof variable === 'string' ? this.#recording.variables.find(variable) : variableOf(variable);
  }

  /** A layer's weight is best asked for after the layer was applied: until then only TF.js's name for it is known. */
  nameOf(variable: VariableLike): string {
    return this.#recording.variables.nameOf(this.variableOf(variable));
  }

  /** By variable name, for those of `variables` that the loss depends on. The default is the trainable ones. */
  gradients(loss: tf.Tensor, variables?: readonly VariableLike[]): Map<string, Node> {
    const recording = this.#recording;
    const traced = recording.traced(loss);
    if (loss.rank !== 0 || loss.dtype !== 'float32') {
      const got = formatType(loss);
      throw errorAt(`A loss must be a float32 scalar, but got ${got}. Reduce it first, for example with mean().`);
    }
    const wanted = variables?.map((each) => this.variableOf(each)) ?? recording.variables.trainable();
    const names = wanted.map((variable) => this.nameOf(variable));
    const found = wanted.length > 0 ? this.#backpropagate(traced, wanted) : [];
    const gradients = new Map<string, Node>();
    for (const [place, gradient] of found.entries()) if (gradient) gradients.set(names[place]!, this.nodeOf(gradient));
    if (gradients.size > 0) return gradients;
    throw errorAt(
      `The loss depends on ${variables ? 'none of the given variables' : 'no trainable variable'}, so there is ` +
        'nothing to train. Look for frozen layers, stopGradient(), or a comparison on the way.',
    );
  }

  /** An optimizer's slot or counter, which starts filled with a number or as a copy of another variable. */
  stateVariable(info: VariableInfo, fill: number | { copyOf: string }): Node {
    return this.#recording.variables.declareState(info, fill);
  }

  /** The assignments that the function has made so far, such as batch norm's. No loss depends on them. */
  forwardUpdates(): Node[] {
    return this.#recording.variables.forwardUpdates();
  }

  hasConstraint(name: string): boolean {
    return this.#recording.variables.constraintOf(name) !== undefined;
  }

  /** `value` under the constraint of the variable's layer, if it has one. */
  constrain(name: string, value: Node): Node {
    const constraint = this.#recording.variables.constraintOf(name);
    return constraint ? this.nodeOf(offTape(() => constraint.apply(this.tensorOf(value)))) : value;
  }

  warnOfMissingRegularizers(loss: tf.Tensor): void {
    this.#unseen(() => warnOfMissingRegularizers(this.#recording, loss));
  }

  /** `adam`, then `adam_1`, afresh for each trace. */
  uniqueName(prefix: string): string {
    return numbered(this.#recording.nameCounts, prefix);
  }

  /** The column of the batch that the tensor is, if it is one. */
  inputKeyOf(tensor: tf.Tensor): string | undefined {
    const origin = TracedTensor.is(tensor) ? tensor.provenance.origin : undefined;
    if (origin?.kind !== 'input') return undefined;
    const { feedables, encoders } = this.#recording;
    return feedables.has(origin.name) || encoders.has(origin.name) ? undefined : origin.name;
  }

  /** An input that `encoder` computes from each batch. Asking for a name again gives the same tensor. */
  encodedInput(name: string, type: TensorType, encoder: Encoder): tf.Tensor {
    const recording = this.#recording;
    const known = recording.inputs.get(name);
    if (!known) {
      recording.encoders.set(name, encoder);
      return recording.input(name, type);
    }
    const earlier = recording.encoders.get(name);
    if (earlier && JSON.stringify(earlier.spec) === JSON.stringify(encoder.spec)) return known;
    throw errorAt(`Two different inputs are both named "${name}".`);
  }

  #backpropagate(loss: tf.Tensor, variables: tf.Variable[]): (tf.Tensor | undefined)[] {
    try {
      return this.#unseen(() => tfjsEngine().gradients(() => loss, variables, undefined, true).grads);
    } catch (cause) {
      if (cause instanceof HookstepError) throw cause;
      throw errorAt(`TF.js cannot differentiate the loss: ${messageOf(cause)}`, new CallSite(), { cause });
    }
  }

  /** No user holds these tensors, and how many there are varies with the batch, so they take no position. */
  #unseen<Result>(body: () => Result): Result {
    const { tensors } = this.#recording.section;
    const { length } = tensors;
    try {
      return offTape(body);
    } finally {
      tensors.length = length;
    }
  }
}
