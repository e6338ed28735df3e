// What the calls of one estimator share: its model, its engines, and where its current weights are.
import { files } from '#platform/checkpoint/files';
import { Checkpoint } from '../checkpoint/checkpoint.js';
import { CheckpointFolder } from '../checkpoint/folder.js';
import type { Input } from '../data/batch.js';
import { loadWeights } from '../exports/export-folder.js';
import { NotFoundError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { is, type Rule, rule } from '../runtime/options.js';
import type { Mode, Session } from '../session/hook.js';
import type { RunSinks } from '../sinks/run-sinks.js';
import type { Estimator } from './estimator.js';
import { type EstimatorInput, resolveInput } from './inputs.js';
import type { Model } from './model.js';
import type { AnyParams } from './model-function.js';
import type { RunConfig } from './run-config.js';
import { trainingRecordOf } from './training-record-hook.js';
import type { WarmStart } from './warm-start.js';
import { Workspaces } from './workspaces.js';

/** A checkpoint, the path of one or of a model folder or an export, or a step that the estimator's own folder has. */
export type CheckpointChoice = Checkpoint | string | number;

export const isCheckpointChoice: Rule = rule(
  'a Checkpoint, a path or a step',
  (value) => value instanceof Checkpoint || is.nonEmptyString.accepts(value) || is.nonNegativeInteger.accepts(value),
);

/** A training call that is under way. It has a session from `afterCreateSession` to `close`. */
export interface Training {
  readonly sinks: RunSinks;
  session?: Session | undefined;
}

/** It is never removed, as it may hold the only copy of a long run. */
function makeTemporaryFolder(): string {
  const path = files.temporaryFolder();
  log.info(`The estimator has no "modelDir", so its checkpoints and logs go to the temporary folder ${path}.`);
  return path;
}

export class Core {
  readonly workspaces: Workspaces;
  training: Training | undefined;
  #folder: CheckpointFolder | undefined;
  #latest: { readonly stamp: string; readonly checkpoint: Promise<Checkpoint | undefined> } | undefined;

  constructor(
    readonly estimator: Estimator,
    readonly model: Model,
    readonly config: RunConfig,
    readonly params: AnyParams,
    readonly warmStart: WarmStart | undefined,
  ) {
    this.workspaces = new Workspaces(model.variables, config);
  }

  /** False while there is nothing to read, and no reason to make a temporary folder. */
  get hasFolder(): boolean {
    return this.config.modelDir !== undefined || this.#folder !== undefined;
  }

  get folder(): CheckpointFolder {
    this.#folder ??= new CheckpointFolder(this.config.modelDir ?? makeTemporaryFolder());
    return this.#folder;
  }

  get modelDir(): string {
    return this.folder.modelDir;
  }

  resolveInput(input: EstimatorInput, mode: Mode): Promise<Input> {
    return resolveInput(input, { mode, params: this.params, config: this.config });
  }

  /** The weights of this moment while training, and otherwise the folder's newest, which is read only once. */
  async latest(): Promise<Checkpoint | undefined> {
    if (this.training?.session) return this.training.session.snapshot();
    const stamp = this.hasFolder ? await this.folder.stamp() : undefined;
    if (stamp === undefined) return undefined;
    if (this.#latest?.stamp !== stamp) this.#latest = { stamp, checkpoint: this.folder.loadLatest() };
    return this.#latest.checkpoint.catch((error: unknown) => {
      this.forgetLatest();
      throw error;
    });
  }

  forgetLatest(): void {
    this.#latest = undefined;
  }

  /** A checkpoint to evaluate, predict or export with. */
  async weights(choice: CheckpointChoice | undefined): Promise<Checkpoint> {
    const checkpoint = await this.checkpoint(choice);
    const signature = trainingRecordOf(checkpoint)?.trainingSignature;
    if (signature) this.model.recallTraining(signature);
    return checkpoint;
  }

  async checkpoint(choice?: CheckpointChoice): Promise<Checkpoint> {
    if (typeof choice === 'number') return this.folder.load(choice);
    if (typeof choice === 'string') return loadWeights(choice);
    const checkpoint = choice ?? (await this.latest());
    if (checkpoint) return checkpoint;
    const where = this.hasFolder ? `in ${this.modelDir}` : 'yet, and the estimator has no "modelDir"';
    throw new NotFoundError(`There is no checkpoint ${where}. Train first, or pass "checkpoint".`);
  }
}

const cores = new WeakMap<object, Core>();

/** Lets this folder's functions behind an estimator's public face. */
export const registerCore = (core: Core): void => void cores.set(core.estimator, core);

export const isEstimator: Rule = rule('an Estimator', (value) => cores.has(value as object));

export const coreOf = (estimator: Estimator): Core => cores.get(estimator)!;
