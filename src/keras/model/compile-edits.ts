// What callbacks have done to a model's optimizer and to the way it is compiled, in a form that checkpoints keep.
import * as tf from '@tensorflow/tfjs';
import * as v from 'valibot';
import { isRateChange } from '../../run/identity.js';
import { FieldEditsSchema, type FrontEndEdits } from '../../run/step-edits.js';
import { mapValues } from '../../runtime/records.js';
import { anyState, parseState, recordOf, type SavedState } from '../../runtime/saved-state.js';
import { FieldWatch } from '../../trace/layers/layer-fields.js';
import { weightsOf } from '../../trace/layers/structure.js';
import { coreOf } from '../../trace/tfjs/model.js';
import { optimizerFrom, settingFieldsOf } from '../../trace/tfjs/optimizer.js';
import type { ModelTrainer } from './trainer.js';

const CompileSchema = v.object({
  /** Absent if the model still has its first optimizer object. */
  optimizer: v.optional(v.object({ className: v.string(), config: recordOf(anyState) })),
  /** Each of these is absent if it holds a function of the user's. */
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
  globalStep: v.number(),
});

type Compile = v.InferOutput<typeof CompileSchema>;
type State = v.InferOutput<typeof StateSchema>;

type Scores = Pick<tf.ModelCompileArgs, 'loss' | 'metrics'>;

/** TF.js's own loss and metric functions, by the names that a checkpoint gives them. */
const tfjsFunctions = (): [name: string, member: unknown][] =>
  Object.entries({ losses: tf.losses, metrics: tf.metrics }).flatMap(([space, members]) =>
    Object.entries(members).map(([name, member]): [string, unknown] => [`tf.${space}.${name}`, member]),
  );

/** Applies `replace` to a loss or metric, or to each one in a list or a record. */
function mapScores(scores: unknown, replace: (score: unknown) => unknown): unknown {
  if (Array.isArray(scores)) return scores.map((each) => mapScores(each, replace));
  if (typeof scores !== 'object' || scores === null) return replace(scores);
  return mapValues(scores as Record<string, unknown>, (each) => mapScores(each, replace));
}

function toNames(scores: unknown): SavedState {
  let hasOwn = false;
  const names = mapScores(scores, (score) => {
    const name = typeof score === 'string' ? score : tfjsFunctions().find(([, member]) => member === score)?.[0];
    hasOwn ||= name === undefined;
    return name;
  });
  return hasOwn ? undefined : (names as SavedState);
}

const fromNames = (names: SavedState): unknown =>
  mapScores(names, (name) => tfjsFunctions().find(([each]) => each === name)?.[1] ?? name);

/** How a model was compiled when a call began. */
interface Original {
  readonly args: tf.ModelCompileArgs & { readonly optimizer: tf.Optimizer };
  readonly compile: Compile;
}

/** For each compilation that a callback made, how the model was compiled before any callback did so. */
const originals = new WeakMap<object, Original>();

export class CompileEdits implements FrontEndEdits {
  readonly #trainer: ModelTrainer;
  readonly #settings: FieldWatch;
  /** By the step of each save in this call. A recovery needs the user's functions, which no checkpoint holds. */
  readonly #scoresAt = new Map<number, Scores>();
  /** Present if an earlier call's callback compiled the model as this call found it. */
  readonly #earlier: Original | undefined;
  #first: Original;
  #firstCompilation: unknown;
  /** Set if an earlier call's callback gave the model the optimizer that this call began with. */
  #hasLaterOptimizer = false;

  constructor(trainer: ModelTrainer) {
    const { model } = trainer;
    const { optimizer } = model;
    const { loss, metrics, lossFunctions } = coreOf(model);
    this.#trainer = trainer;
    this.#first = {
      args: { optimizer, loss, metrics } as Original['args'],
      compile: { trains: trainedWeights(model) },
    };
    this.#earlier = originals.get(lossFunctions!);
    this.#firstCompilation = lossFunctions;
    this.#settings = new FieldWatch(settingFieldsOf(optimizer));
  }

  inherit(): void {
    if (!this.#earlier) return;
    this.#first = this.#earlier;
    this.#firstCompilation = undefined;
  }

  save(): State | undefined {
    const trainer = this.#trainer;
    trainer.followChanges();
    const settings = this.#settings.edits() as State['settings'];
    const compile = this.#isRecompiled ? this.#describeCompile() : undefined;
    const { stepOffset, workspace } = trainer;
    const { globalStep } = workspace;
    const { loss, metrics } = coreOf(trainer.model);
    if (compile) {
      this.#scoresAt.set(globalStep, { loss, metrics } as Scores);
      this.#noteOriginal();
    }
    return compile || stepOffset !== 0 || Object.keys(settings).length > 0
      ? { settings, compile, stepOffset, globalStep }
      : undefined;
  }

  restore(state: SavedState, resumption?: Parameters<FrontEndEdits['restore']>[1]): void {
    const trainer = this.#trainer;
    const {
      settings = {},
      compile,
      stepOffset = 0,
      globalStep = -1,
    } = parseState('fit', v.optional(StateSchema), state) ?? {};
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
      if (kept || this.#isRecompiled) this.#compile(kept ?? this.#first.compile, this.#scoresAt.get(globalStep));
    }
    trainer.stepOffset = stepOffset;
    if (!resumption) trainer.acceptRestoredState();
  }

  get #isRecompiled(): boolean {
    const { model } = this.#trainer;
    return coreOf(model).lossFunctions !== this.#firstCompilation || model.optimizer !== this.#first.args.optimizer;
  }

  #describeCompile(): Compile {
    const { model } = this.#trainer;
    const { optimizer } = model;
    const { loss, metrics = [] } = coreOf(model);
    const isFirst = optimizer === this.#first.args.optimizer && !this.#hasLaterOptimizer;
    return {
      optimizer: isFirst
        ? undefined
        : { className: optimizer.getClassName(), config: optimizer.getConfig() as Record<string, SavedState> },
      loss: toNames(loss),
      metrics: toNames(metrics),
      trains: trainedWeights(model),
    };
  }

  #compile({ optimizer, loss, metrics, trains }: Compile, functions: Scores = this.#first.args): void {
    const { model } = this.#trainer;
    const config = optimizer?.config as tf.serialization.ConfigDict;
    model.compile({
      optimizer: optimizer ? optimizerFrom(optimizer.className, config) : this.#first.args.optimizer,
      loss: fromNames(loss) ?? functions.loss,
      metrics: fromNames(metrics) ?? functions.metrics,
    } as tf.ModelCompileArgs);
    coreOf(model).collectedTrainableWeights = weightsOf(model).flatMap(({ weight }, index) =>
      weight && trains[index] ? weight : [],
    );
    this.#noteOriginal();
    this.#trainer.followRestoredCompile();
  }

  #noteOriginal(): void {
    originals.set(coreOf(this.#trainer.model).lossFunctions!, this.#earlier ?? this.#first);
  }
}

function trainedWeights(model: tf.LayersModel): boolean[] {
  return weightsOf(model).map(({ weight }) => coreOf(model).collectedTrainableWeights.includes(weight!));
}
