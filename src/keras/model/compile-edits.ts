// What callbacks have done to a model's optimizer and to the way it is compiled, in a form that checkpoints keep.
import type * as tf from '@tensorflow/tfjs';
import * as v from 'valibot';
import { isRateChange } from '../../run/identity.js';
import { FieldEditsSchema, type FrontEndEdits } from '../../run/step-edits.js';
import { anyState, parseState, recordOf, type SavedState } from '../../runtime/saved-state.js';
import { FieldWatch } from '../../trace/layers/layer-fields.js';
import { weightsOf } from '../../trace/layers/structure.js';
import { coreOf } from '../../trace/tfjs/model.js';
import { optimizerFrom, settingFieldsOf } from '../../trace/tfjs/optimizer.js';
import type { ModelTrainer } from './trainer.js';

const CompileSchema = v.object({
  /** Absent if the model still has its first optimizer object. */
  optimizer: v.optional(v.object({ className: v.string(), config: recordOf(anyState) })),
  /** Each of these is absent if it holds a function. */
  loss: v.optional(anyState),
  metrics: v.optional(anyState),
  /** For each of the model's weights, whether it was trainable at `compile`. */
  trains: v.array(v.boolean()),
});

const StateSchema = v.object({
  /** The first optimizer's. */
  settings: FieldEditsSchema,
  compile: v.optional(CompileSchema),
  stepOffset: v.number(),
});

type Compile = v.InferOutput<typeof CompileSchema>;
type State = v.InferOutput<typeof StateSchema>;

const isNames = (value: unknown): boolean =>
  typeof value === 'string' || (typeof value === 'object' && value !== null && Object.values(value).every(isNames));

export class CompileEdits implements FrontEndEdits {
  readonly #trainer: ModelTrainer;
  readonly #first: tf.ModelCompileArgs & { readonly optimizer: tf.Optimizer };
  readonly #firstCompile: Compile;
  readonly #settings: FieldWatch;
  #firstCompilation: unknown;
  /** Set if an earlier call's callback gave the model the optimizer that this call began with. */
  #hasLaterOptimizer = false;

  constructor(trainer: ModelTrainer) {
    const { optimizer } = trainer.model;
    const { loss, metrics, lossFunctions } = coreOf(trainer.model);
    this.#trainer = trainer;
    this.#first = { optimizer, loss, metrics } as tf.ModelCompileArgs & { optimizer: tf.Optimizer };
    this.#firstCompilation = lossFunctions;
    this.#firstCompile = { trains: this.#describeCompile().trains };
    this.#settings = new FieldWatch(settingFieldsOf(optimizer));
  }

  save(): State | undefined {
    const trainer = this.#trainer;
    trainer.followChanges();
    const settings = this.#settings.edits() as State['settings'];
    const compile = this.#isRecompiled ? this.#describeCompile() : undefined;
    const { stepOffset } = trainer;
    return compile || stepOffset !== 0 || Object.keys(settings).length > 0
      ? { settings, compile, stepOffset }
      : undefined;
  }

  restore(state: SavedState, resumption?: Parameters<FrontEndEdits['restore']>[1]): void {
    const trainer = this.#trainer;
    const { settings = {}, compile, stepOffset = 0 } = parseState('fit', v.optional(StateSchema), state) ?? {};
    if (resumption?.isRecompiled) {
      trainer.stepOffset = resumption.globalStep - trainer.model.optimizer.iterations;
      return;
    }
    if (resumption) this.#settings.inherit(settings);
    if (resumption?.isOwnModel) {
      if (compile) this.#firstCompilation = undefined;
      this.#hasLaterOptimizer = compile?.optimizer !== undefined;
    } else {
      this.#settings.restore(settings);
      // An optimizer that the user has edited overrides one that a callback had chosen.
      const kept = compile && resumption?.changes.some(isRateChange) ? { ...compile, optimizer: undefined } : compile;
      if (kept || this.#isRecompiled) this.#compile(kept ?? this.#firstCompile);
    }
    trainer.stepOffset = stepOffset;
    if (!resumption) trainer.acceptRestoredState();
  }

  get #isRecompiled(): boolean {
    const { model } = this.#trainer;
    return coreOf(model).lossFunctions !== this.#firstCompilation || model.optimizer !== this.#first.optimizer;
  }

  #describeCompile(): Compile {
    const { model } = this.#trainer;
    const { optimizer } = model;
    const { loss, metrics = [], collectedTrainableWeights } = coreOf(model);
    const isFirst = optimizer === this.#first.optimizer && !this.#hasLaterOptimizer;
    return {
      optimizer: isFirst
        ? undefined
        : { className: optimizer.getClassName(), config: optimizer.getConfig() as Record<string, SavedState> },
      loss: isNames(loss) ? (loss as SavedState) : undefined,
      metrics: isNames(metrics) ? (metrics as SavedState) : undefined,
      trains: weightsOf(model).map(({ weight }) => collectedTrainableWeights.includes(weight!)),
    };
  }

  #compile({ optimizer, loss, metrics, trains }: Compile): void {
    const { model } = this.#trainer;
    const config = optimizer?.config as tf.serialization.ConfigDict;
    model.compile({
      optimizer: optimizer ? optimizerFrom(optimizer.className, config) : this.#first.optimizer,
      loss: loss ?? this.#first.loss,
      metrics: metrics ?? this.#first.metrics,
    } as tf.ModelCompileArgs);
    coreOf(model).collectedTrainableWeights = weightsOf(model).flatMap(({ weight }, index) =>
      weight && trains[index] ? weight : [],
    );
    this.#trainer.followRestoredCompile();
  }
}
