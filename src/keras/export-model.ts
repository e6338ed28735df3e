// Exports a layers model in the same format as an Estimator, for `loadPredictor` and `saveOnnx`.
import type * as tf from '@tensorflow/tfjs';
import { Checkpoint } from '../checkpoint/checkpoint.js';
import type { FeatureTypes } from '../columns/features.js';
import { isMetadata, isMetrics, weightsFor } from '../exports/export-file.js';
import { ExportFolder } from '../exports/export-folder.js';
import { withIndependentRows } from '../exports/row-independence.js';
import { traceServingModel } from '../exports/serving-model.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, checkOptions, is } from '../runtime/options.js';
import type { Json } from '../runtime/saved-state.js';
import { formatShape } from '../runtime/value.js';
import { typeOf } from '../trace/tensors.js';
import { TracedFunction } from '../trace/traced-function.js';
import { numbered } from '../trace/variables/names.js';
import { type ModelData, toTable } from './data/batches.js';
import { columnName } from './data/columns.js';
import { checkModel } from './model/compiled-model.js';
import { ModelRuntime } from './model/model-runtime.js';
import { type Columns, predictStep } from './model/steps.js';

/** The options of {@link exportModel}. */
export interface ExportModelOptions {
  /** A batch of inputs, as `predict` takes them. It fixes any length that the model leaves open, such as a sequence's. */
  readonly input?: ModelData | undefined;
  /** Stored for `predictor.metrics`. */
  readonly metrics?: Readonly<Record<string, number>> | undefined;
  /** Any JSON, stored for `predictor.metadata`. */
  readonly metadata?: Json | undefined;
}

/**
 * Exports the model with its current weights to a subfolder of `folder`, and returns that subfolder's path.
 * `loadPredictor` and `saveOnnx` read it, and need neither the model's code nor its custom layers.
 *
 * @example
 * await exportModel(model, 'serving/iris');
 * const predictor = await loadPredictor('serving/iris');
 */
export async function exportModel(
  model: tf.LayersModel,
  folder: string,
  options: ExportModelOptions = {},
): Promise<string> {
  checkModel('exportModel', model);
  checkArgument('exportModel: the folder', folder, is.nonEmptyString);
  checkOptions('exportModel', options, { input: is.anything, metrics: isMetrics, metadata: isMetadata });
  if (model.stateful) {
    throw new InvalidArgumentError(
      'The model cannot be exported, because a stateful layer ties each row to its position in a fixed batch. ' +
        'Build it again without "stateful", and copy the weights with setWeights.',
    );
  }
  const { globalStep } = ModelRuntime.of(model);
  const predict = new TracedFunction((inputs) => predictionsOf(model, inputs as Columns), { training: false });
  const traced = traceServingModel(featuresOf(model, options.input), (types) => predict.trace(types));
  const variables = predict.variables
    .list()
    .filter(({ role }) => role === 'model')
    .map(({ name, shape, dtype, role, trainable, initialValue }) => {
      return { name, shape, dtype, role, trainable, value: initialValue(0) };
    });
  const weights = weightsFor(traced, new Checkpoint({ globalStep, variables, state: {} }));

  const checked = await withIndependentRows(traced, weights);
  const inputOrder = model.inputs.length > 1 ? model.inputNames : undefined;
  const { metrics, metadata } = options;
  return new ExportFolder(folder).write({ model: { ...checked, inputOrder }, weights, seed: 0, metrics, metadata });
}

/** Several inputs are keyed by name, as an Estimator's features are. */
function pathOf({ inputNames }: tf.LayersModel, index: number): string {
  return inputNames.length > 1 ? `features/${inputNames[index]}` : 'features';
}

function featuresOf(model: tf.LayersModel, input: ModelData | undefined): FeatureTypes {
  const sample = input && toTable(model, 'the input for the export', { features: input });
  const entries = model.inputs.map(({ shape: declared, dtype }, index, all) => {
    const shape = (sample?.[columnName('features', index, all.length)]?.shape ?? declared).slice(1);
    if (shape.some((length) => length === null)) {
      throw new InvalidArgumentError(
        `exportModel: the input "${model.inputNames[index]}" has the shape ${formatShape(declared)}, and an export ` +
          'needs every length but the first. Pass { input } with a batch of the shape that you will predict on.',
      );
    }
    return [pathOf(model, index), typeOf({ shape: shape as number[], dtype })];
  });
  return Object.fromEntries(entries);
}

function predictionsOf(model: tf.LayersModel, features: Columns) {
  const columns = model.inputs.map((_, index, all) => [
    columnName('features', index, all.length),
    features[pathOf(model, index)],
  ]);
  const { predictions, update } = predictStep(model, Object.fromEntries(columns));
  // One layer may give several outputs, such as an LSTM's states.
  const counts = new Map<string, number>();
  const keys = predictions.length > 1 ? model.outputNames.map((name) => numbered(counts, name)) : [];
  return { predictions: predictions.map((tensor, index) => ({ key: keys[index], tensor })), stateUpdates: update };
}
