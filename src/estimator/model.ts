// A model function as three traced functions, one for each mode, over one set of variables.
import type { Tensor } from '@tensorflow/tfjs';
import { columnsFor, type FeatureTypes, featureTypesOf, partOf, widen } from '../columns/features.js';
import type { Batch, Signature } from '../data/batch.js';
import { listPredictions, type PredictedTensor } from '../exports/predictions.js';
import { isAssignment, prune } from '../graph/graph.js';
import type { Facts } from '../run/known-data.js';
import { HookstepError, InvalidArgumentError, messageOf } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { formatType } from '../runtime/value.js';
import { GLOBAL_STEP } from '../runtime/variables.js';
import type { Mode } from '../session/hook.js';
import { StepGraph } from '../session/step-graph.js';
import { forwardUpdates, named } from '../trace/in-function.js';
import type { StepDescription, TextInput, TracedVariable, UpdateOp } from '../trace/trace.js';
import { TracedFunction } from '../trace/traced-function.js';
import { VariableStore } from '../trace/variable-store.js';
import { checkedSpec, type ModelArgs, type ModelResult } from './model-function.js';
import { SetWeights } from './set-weights.js';
import { vocabulariesOf } from './vocabularies.js';

/** A checked result, in which `loss` is a scalar and `predictions` a list. */
export interface ModelOutputs extends Omit<ModelResult, 'predictions'> {
  readonly predictions: readonly PredictedTensor[];
  /** Updates the state that stateful layers carry between batches. In training, the train op includes it. */
  readonly stateUpdates: UpdateOp | undefined;
}

type ModelFunction = (args: Pick<ModelArgs<unknown, unknown>, 'features' | 'labels' | 'mode'>) => ModelResult;

export class Model {
  readonly variables = new VariableStore();
  readonly setWeights = new SetWeights(this.variables);
  readonly functions: Readonly<Record<Mode, TracedFunction<ModelOutputs>>>;
  /** The types of a batch that training has been traced for. */
  trainingSignature: Signature | undefined;
  #featureTypes: FeatureTypes | undefined;

  constructor(private readonly modelFn: ModelFunction) {
    this.functions = { train: this.#traced('train'), eval: this.#traced('eval'), predict: this.#traced('predict') };
  }

  /** The feature types seen in training and evaluation, which are the ones that an export takes. */
  get featureTypes(): FeatureTypes | undefined {
    return this.#featureTypes;
  }

  noteFeatureTypes(types: FeatureTypes): void {
    this.#featureTypes = widen(this.#featureTypes, types);
  }

  /**
   * The graph for batches like `sample`. It is traced anew only if the shapes are new or the function has changed.
   * With several `replicas`, its gradients are their mean.
   */
  graphFor(mode: Mode, sample: Batch, replicas = 1): StepGraph<ModelOutputs> {
    const columns = columnsFor(mode, sample);
    let graph: StepGraph<ModelOutputs>;
    try {
      graph = StepGraph.fromSample(replicas > 1 ? this.#traced(mode, replicas) : this.functions[mode], columns);
    } catch (error) {
      // The error is the user's or TF.js's, and is rethrown unchanged. Its cause is often an input that is not batched.
      if (error instanceof HookstepError) throw error;
      log.warn(`The model function failed in '${mode}' on ${describe(columns)}.`);
      throw error;
    }
    if (mode !== 'train') return graph;
    checkAdvancesStep(graph);
    this.trainingSignature = graph.firstSignature;
    return graph;
  }

  variablesOf({ first }: StepGraph<ModelOutputs>): TracedVariable[] {
    return this.variables.list().filter(({ name }) => first.variables.has(name));
  }

  vocabulariesIn({ first, outputs }: StepGraph<ModelOutputs>): Facts {
    return vocabulariesOf(
      [...first.encoders.values()].map(({ spec }) => spec),
      outputs.predictions,
    );
  }

  /** The training step for inputs of these types, which may be an earlier call's and so say nothing of the features. */
  describeTraining({ traced }: StepGraph<ModelOutputs>, signature: Signature): StepDescription {
    const featureTypes = this.#featureTypes;
    try {
      return traced.trace(signature).describe();
    } finally {
      this.#featureTypes = featureTypes;
    }
  }

  /**
   * Unnamed layers are numbered in order of use, so a layer that only training has would shift the weights of later
   * layers. Tracing detects that once it has seen both modes, so a process that never trains must trace the training
   * mode first.
   */
  recallTraining(signature: Signature | undefined): void {
    if (this.trainingSignature || !signature) return;
    try {
      this.functions.train.trace(signature);
    } catch (error) {
      log.debug(`The model's layers are not compared with those of training: ${messageOf(error)}`);
    }
    this.trainingSignature = signature;
  }

  #traced(mode: Mode, replicas?: number): TracedFunction<ModelOutputs> {
    const options = { variables: this.variables, training: mode === 'train', replicas, runsOwnCode: () => true };
    return new TracedFunction((inputs) => this.#call(mode, inputs), options);
  }

  #call(mode: Mode, inputs: Record<string, Tensor | TextInput>): ModelOutputs {
    const result = this.modelFn({ features: partOf('features', inputs), labels: partOf('labels', inputs), mode });
    const spec = checkedSpec(result, mode);
    if (mode !== 'predict') this.noteFeatureTypes(featureTypesOf(inputs as Signature));
    const { loss, predictions } = spec;
    return {
      ...spec,
      stateUpdates: mode === 'train' ? undefined : forwardUpdates(),
      loss: loss && named('loss', loss.rank === 0 ? loss : loss.reshape([])),
      predictions: predictions ? listPredictions(predictions) : [],
    };
  }
}

function describe(batch: Batch): string {
  const columns = Object.entries(batch).map(([path, column]) => `${path}: ${formatType(column)}`);
  return `a batch of { ${columns.join(', ')} }`;
}

/** Step limits, schedules and checkpoints all go by the global step, so without it a run would never end. */
function checkAdvancesStep({ first, outputs }: StepGraph<ModelOutputs>): void {
  const target = first.resolve(outputs.trainOp!);
  const nodes = 'node' in target ? prune([target.node]) : [];
  if (nodes.some((node) => isAssignment(node) && node.attrs.name === GLOBAL_STEP)) return;
  throw new InvalidArgumentError(
    'The trainOp never advances the global step. Use optimizer.minimize(loss), or group your updates with ' +
      'assignAdd(globalStep(), 1).',
  );
}
