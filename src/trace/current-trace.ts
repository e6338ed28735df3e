// What optimizers, feature columns and `fit` may do to the trace that is being recorded.
import type * as tf from '@tensorflow/tfjs';
import type { Graph, Node } from '../graph/graph.js';
import { HookstepError, messageOf } from '../runtime/errors.js';
import { formatType, type TensorType } from '../runtime/value.js';
import type { VariableInfo } from '../runtime/variables.js';
import { recordingFor } from './active.js';
import { CallSite, errorAt } from './call-site.js';
import { digestOfTensor, type Summary } from './description.js';
import { offTape, tfjsEngine, variableOf } from './internals.js';
import { warnOfMissingRegularizers } from './layers/regularizers.js';
import type { Recording } from './recording.js';
import type { Encoder, OptimizerStep, Settings } from './trace.js';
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

  /** Ask for a layer's weight after the layer has been applied. Until then, only TF.js's name for it is known. */
  nameOf(variable: VariableLike): string {
    return this.#recording.variables.nameOf(this.variableOf(variable));
  }

  get optimizerSteps(): readonly OptimizerStep[] {
    return this.#recording.optimizerSteps;
  }

  noteOptimizerStep(step: OptimizerStep): void {
    this.#recording.optimizerSteps.push(step);
  }

  /** Each layer's first output so far, by the layer's name. */
  layerOutputs(): Map<string, Node> {
    const outputs = [...this.#recording.layers.applications.outputs()];
    return new Map(outputs.map(([name, { provenance }]) => [name, provenance.node]));
  }

  /** The names of `variables`. The default is the trainable ones. */
  namesOf(variables: readonly VariableLike[] = this.#recording.variables.trainable()): string[] {
    return variables.map((variable) => this.nameOf(variable));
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
    const names = this.namesOf(wanted);
    // A probe uses each variable as its own gradient, which is enough to build the update.
    const isSkipped = wanted.length === 0 || recording.options.probeOf?.hasCustomGradient === false;
    const found = isSkipped ? wanted : this.#backpropagate(traced, wanted);
    const gradients = new Map<string, Node>();
    for (const [index, gradient] of found.entries()) if (gradient) gradients.set(names[index]!, this.nodeOf(gradient));
    recording.losses.push(traced);
    for (const name of gradients.keys()) recording.trained.add(name);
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
    if (!constraint) return value;
    const constrained = offTape(() => constraint.apply(this.tensorOf(value)));
    this.noteComputedSetting(`constraint of ${name}`, constrained);
    return this.nodeOf(constrained);
  }

  /** Adds to the settings in the step's description. A name that is taken gets a number. */
  noteSettings(settings: Settings): void {
    if (this.#recording.options.withSites) this.#recording.settingsSite = new CallSite();
    for (const [name, value] of Object.entries(settings)) {
      this.#recording.settings[this.uniqueName(`setting ${name}`).slice('setting '.length)] = value;
    }
  }

  /** Adds a setting that is a function of the user's, by how it computed `result`. One name may have several. */
  noteComputedSetting(name: string, result: tf.Tensor): void {
    const { settings } = this.#recording;
    const [known, digest] = [String(settings[name] ?? 'the function'), digestOfTensor(this.#recording, result)];
    if (!known.includes(digest)) settings[name] = `${known} #${digest}`;
  }

  /** Makes the step's description show `summary` in place of the kernels that computed `tensor`. */
  summarize(tensor: tf.Tensor, summary: Summary): void {
    this.#recording.summarize(tensor, summary);
  }

  /** Says that `model` is the one being fitted. Its own `trainable` flag applies only where it is nested in another. */
  fitModel(model: tf.LayersModel): void {
    this.#recording.layers.fittedModel = model;
  }

  /** The variables of the layers applied so far that are frozen, or are part of a layer or model that is. */
  frozenVariables(): ReadonlySet<tf.Variable> {
    return this.#recording.layers.frozen();
  }

  /** For a layer's output that has padded time steps, a bool tensor that is false at those steps. */
  maskOf(output: tf.Tensor): tf.Tensor | undefined {
    return this.#recording.layers.masks.of(output);
  }

  /** Logs a warning once for this model, however often it is traced. */
  warnOnce(message: string): void {
    this.#recording.options.store.warnOnce(message, () => message);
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
