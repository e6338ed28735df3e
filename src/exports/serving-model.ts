// A model's predict mode as plain data: its graphs, and the specs of its feature columns.

import { batchOf, type FeatureTypes } from '../columns/features.js';
import { isAssignment, type Node, prune } from '../graph/graph.js';
import type { OpName } from '../graph/ops.js';
import { rewrite } from '../graph/passes/rewrite.js';
import { HookstepError, InvalidArgumentError, TraceError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import type { Json } from '../runtime/saved-state.js';
import type { InputTypes, Trace, UpdateOp } from '../trace/trace.js';
import { checkRowForEachExample, type Output, type PredictedTensor } from './predictions.js';

/** A batch of one simplifies differently, so it takes two larger graphs to show which axes count the rows. */
const BATCH_SIZES = [1, 16, 256];

/** The predictions for one batch size. */
export interface ServingGraph {
  readonly batchSize: number;
  /** One for each of the model's outputs. */
  readonly outputs: readonly Node[];
  /** The spec of the encoder that computes each input that is not a feature itself. */
  readonly encoders: ReadonlyMap<string, Json>;
}

export interface ServingModel {
  readonly features: FeatureTypes;
  /** For a layers model with several inputs, the keys of the features in the order of the inputs. */
  readonly inputOrder?: readonly string[] | undefined;
  readonly outputs: readonly Output[];
  /** In ascending order of batch size. */
  readonly graphs: readonly ServingGraph[];
}

type PredictTrace = Trace<{
  readonly predictions: readonly PredictedTensor[];
  readonly stateUpdates: UpdateOp | undefined;
}>;

function servingGraph(trace: PredictTrace, batchSize: number): ServingGraph {
  const traced = trace.outputs.predictions.map((prediction) => {
    checkRowForEachExample(prediction, prediction.tensor.shape, batchSize);
    const target = trace.resolve(prediction.tensor);
    return 'node' in target ? target.node : trace.graph.variable(target.variable, typeOf(prediction));
  });
  const updates = trace.resolve(trace.outputs.stateUpdates!);
  const change = prune('node' in updates ? [...traced, updates.node] : traced).find(isAssignment);
  if (change) {
    throw new InvalidArgumentError(
      `The model cannot be exported, as predicting changes "${change.attrs.name}". Look for a stateful layer, or for ` +
        "batch normalization that is in training mode when mode is 'predict'.",
    );
  }
  const encoders = new Map<string, Json>();
  const outputs = rewrite(traced, (graph, node) => {
    if (node.op !== 'input') return undefined;
    const { name } = node.attrs;
    const encoder = trace.encoders.get(name);
    if (encoder && encoder.spec === undefined) {
      throw new InvalidArgumentError(
        `The model cannot be exported: its input "${name}" is computed by a function, and an export holds only ` +
          'data. Do that work in the model function with tensors, or before the rows reach the model.',
      );
    }
    if (encoder) encoders.set(name, encoder.spec!);
    // A predictor has no hooks to feed it, so each feedable becomes its default value.
    const fixed = trace.feedables.get(name);
    return fixed && graph.constant(fixed);
  });
  return { batchSize, outputs, encoders };
}

const typeOf = ({ tensor }: PredictedTensor) => ({ shape: tensor.shape, dtype: tensor.dtype as Node['dtype'] });

export function traceServingModel(features: FeatureTypes, trace: (types: InputTypes) => PredictTrace): ServingModel {
  const traces = BATCH_SIZES.map((size) => {
    try {
      return trace(batchOf(size, features));
    } catch (cause) {
      // A model function often lacks a branch for predicting, and TF.js then complains only of missing labels.
      if (!(cause instanceof HookstepError)) log.warn("The model function failed in 'predict', which an export needs.");
      if (!(cause instanceof TraceError)) throw cause;
      throw new InvalidArgumentError(
        'The model cannot be exported. A predictor takes any number of rows, which a stateful layer or a fixed batch ' +
          `size does not allow, and for a batch of ${size} the model function failed: ${cause.message}`,
        { cause },
      );
    }
  });
  return {
    features,
    outputs: traces[0]!.outputs.predictions.map(({ key, vocabulary }) => ({ key, vocabulary })),
    graphs: traces.map((each, index) => servingGraph(each, BATCH_SIZES[index]!)),
  };
}

/** The nodes of one kind that any of the model's graphs has. */
export function nodesOf<Op extends OpName>(model: ServingModel, op: Op): Extract<Node, { op: Op }>[] {
  const all = model.graphs.flatMap(({ outputs }) => prune(outputs));
  return all.filter((node): node is Extract<Node, { op: Op }> => node.op === op);
}
