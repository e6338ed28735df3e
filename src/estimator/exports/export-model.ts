// Makes an export of an estimator's model and one checkpoint.
import type { Checkpoint } from '../../checkpoint/checkpoint.js';
import { columnsFor, type FeatureTypes, featureTypesOf } from '../../columns/features.js';
import { isMetadata, isMetrics, weightsFor } from '../../exports/export-file.js';
import { ExportFolder } from '../../exports/export-folder.js';
import { withIndependentRows } from '../../exports/row-independence.js';
import { type ServingModel, traceServingModel } from '../../exports/serving-model.js';
import { FailedPreconditionError } from '../../runtime/errors.js';
import type { Rules } from '../../runtime/options.js';
import type { Json } from '../../runtime/saved-state.js';
import { type CheckpointChoice, type Checkpoints, isCheckpointChoice } from '../checkpoints.js';
import { type EstimatorInput, firstBatchOf, type InputResolver, isEstimatorInput } from '../inputs.js';
import type { Model } from '../model.js';
import type { RunConfig } from '../run-config.js';
import { trainingRecordOf } from '../training-record-hook.js';
import { checkVocabularies, vocabulariesOf } from '../vocabularies.js';

/** The options of `Estimator.exportModel`. */
export interface ExportOptions {
  /** The weights to export. The default is the newest checkpoint. Quantized weights stay quantized. */
  readonly checkpoint?: CheckpointChoice | undefined;
  /** An input whose first batch defines the features that the predictor takes. The default is the training features. */
  readonly input?: EstimatorInput | undefined;
  /** Stored for `predictor.metrics`. */
  readonly metrics?: Readonly<Record<string, number>> | undefined;
  /** Stored for `predictor.metadata`. */
  readonly metadata?: Json | undefined;
  /** @internal How a predictor reads the rows of a table. */
  readonly rowFormat?: Json | undefined;
}

export const EXPORT_RULES: Rules<ExportOptions> = {
  checkpoint: isCheckpointChoice,
  input: isEstimatorInput,
  metrics: isMetrics,
  metadata: isMetadata,
  rowFormat: isMetadata,
};

const servingModelOf = (model: Model, features: FeatureTypes): ServingModel =>
  traceServingModel(features, (types) => model.functions.predict.trace(types));

interface ExporterParts {
  readonly model: Model;
  readonly config: RunConfig;
  readonly checkpoints: Checkpoints;
  readonly resolveInput: InputResolver;
}

/** Keeps the traced model from one export to the next, as only the weights change. */
export class ModelExporter {
  #traced: { readonly key: string; readonly version: object; readonly model: ServingModel } | undefined;

  constructor(private readonly parts: ExporterParts) {}

  /** Refuses a model whose graphs no export could hold. The traces are kept, so the first export does not repeat them. */
  checkExportable(): void {
    const { model } = this.parts;
    if (model.featureTypes) servingModelOf(model, model.featureTypes);
  }

  async export(exportDir: string, { checkpoint: choice, input, ...facts }: ExportOptions): Promise<string> {
    const { config, checkpoints } = this.parts;
    const checkpoint = await checkpoints.find(choice);
    this.parts.model.recallTraining(trainingRecordOf(checkpoint)?.trainingSignature);
    const features = await this.#featureTypes(checkpoint, input);
    const key = JSON.stringify(features);
    const { predict } = this.parts.model.functions;
    predict.refresh();
    const kept = this.#traced?.key === key && this.#traced.version === predict.version ? this.#traced.model : undefined;
    const model = kept ?? (await this.#trace(features, checkpoint));
    this.#traced = { key, version: predict.version, model };
    const vocabularies = vocabulariesOf(model.graphs[0]!.encoders.values(), model.outputs);
    if (config.ifChanged !== 'continue') checkVocabularies(checkpoint, vocabularies);
    const weights = weightsFor(model, checkpoint);
    const { metrics, metadata, rowFormat } = facts;
    return new ExportFolder(exportDir).write({ model, weights, seed: config.seed, metrics, metadata, rowFormat });
  }

  async #trace(features: FeatureTypes, checkpoint: Checkpoint): Promise<ServingModel> {
    const { config } = this.parts;
    const model = servingModelOf(this.parts.model, features);
    const weights = weightsFor(model, checkpoint);
    return withIndependentRows(model, weights, config.engine);
  }

  async #featureTypes(checkpoint: Checkpoint, input: EstimatorInput | undefined): Promise<FeatureTypes> {
    const { model, checkpoints, resolveInput } = this.parts;
    if (input) {
      const sample = await firstBatchOf(await resolveInput(input, 'predict'), 'The input for the export');
      return featureTypesOf(columnsFor('predict', sample));
    }
    const savedIn = (from: Checkpoint | undefined) => from && trainingRecordOf(from)?.featureTypes;
    // A quantized checkpoint has only weights, so the types may come from the folder's newest checkpoint.
    const types = savedIn(checkpoint) ?? model.featureTypes ?? savedIn(await checkpoints.latest());
    if (types) return types;
    throw new FailedPreconditionError(
      'The checkpoint does not say what features the model takes. Give exportModel an "input" with a batch of them.',
    );
  }
}
