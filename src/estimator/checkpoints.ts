// Finds an estimator's weights: in its model folder, or in its session while it trains.
import { files } from '#platform/checkpoint/files';
import { Checkpoint } from '../checkpoint/checkpoint.js';
import { CheckpointFolder } from '../checkpoint/folder.js';
import { loadWeights } from '../exports/export-folder.js';
import { FolderLockedError, NotFoundError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { is, type Rule, rule } from '../runtime/options.js';
import type { Hook, Session } from '../session/hook.js';
import type { RunSinks } from '../sinks/run-sinks.js';
import type { SetWeights } from './set-weights.js';

/**
 * A `Checkpoint`, a path to a checkpoint, model folder or export, or the number of a step saved in the estimator's
 * folder.
 */
export type CheckpointChoice = Checkpoint | string | number;

export const isCheckpointChoice: Rule = rule(
  'a Checkpoint, a path or a step',
  (value) => value instanceof Checkpoint || is.nonEmptyString.accepts(value) || is.nonNegativeInteger.accepts(value),
);

/** It is never removed, as it may hold the only copy of a long run. */
function makeTemporaryFolder(): string {
  const path = files.temporaryFolder();
  log.info(`The estimator has no "modelDir", so its checkpoints and logs go to the temporary folder ${path}.`);
  return path;
}

export class Checkpoints {
  #folder: CheckpointFolder | undefined;
  #latest: { readonly stamp: string; readonly checkpoint: Promise<Checkpoint | undefined> } | undefined;
  #training: { sinks?: RunSinks; session?: Session | undefined } | undefined;

  constructor(
    modelDir: string | undefined,
    private readonly setWeights: SetWeights,
  ) {
    this.#folder = modelDir === undefined ? undefined : new CheckpointFolder(modelDir);
  }

  /** Absent until something has to be written, if the estimator was given no folder. */
  get existingFolder(): CheckpointFolder | undefined {
    return this.#folder;
  }

  get folder(): CheckpointFolder {
    this.#folder ??= new CheckpointFolder(makeTemporaryFolder());
    return this.#folder;
  }

  get isTraining(): boolean {
    return this.#training !== undefined;
  }

  /** The sinks of the training call that is under way, if any. */
  get trainingSinks(): RunSinks | undefined {
    return this.#training?.sinks;
  }

  /** Runs a training call. `follow` returns the hook through which `latest` sees the current weights. */
  async whileTraining<Result>(body: (follow: (sinks: RunSinks) => Hook) => Promise<Result>): Promise<Result> {
    if (this.#training) {
      throw new FolderLockedError(
        `This estimator is already training in ${this.folder.modelDir}. Await that call first.`,
      );
    }
    this.setWeights.collect();
    this.#training = {};
    const training = this.#training;
    try {
      return await body((sinks) => {
        training.sinks = sinks;
        return {
          name: 'CurrentWeights',
          afterCreateSession: (session) => Object.assign(training, { session }),
          close: () => Object.assign(training, { session: undefined }),
        };
      });
    } finally {
      this.#training = undefined;
      this.forgetLatest();
    }
  }

  /** The current weights while training, and otherwise the folder's newest with any that the user has set since. */
  async latest(): Promise<Checkpoint | undefined> {
    if (this.#training?.session) return this.#training.session.snapshot();
    this.setWeights.collect();
    const stamp = await this.#folder?.stamp();
    if (stamp === undefined) return undefined;
    if (this.#latest?.stamp !== stamp) this.#latest = { stamp, checkpoint: this.folder.loadLatest() };
    const checkpoint = await this.#latest.checkpoint.catch((error: unknown) => {
      this.forgetLatest();
      throw error;
    });
    return checkpoint && this.setWeights.applyTo(checkpoint);
  }

  forgetLatest(): void {
    this.#latest = undefined;
  }

  /** The default is `latest`. */
  async find(choice?: CheckpointChoice): Promise<Checkpoint> {
    if (!this.#training) this.setWeights.collect();
    if (typeof choice === 'number') return this.folder.load(choice);
    if (typeof choice === 'string') return loadWeights(choice);
    const checkpoint = choice ?? (await this.latest());
    if (checkpoint) return checkpoint;
    const where = this.#folder ? `in ${this.#folder.modelDir}` : 'yet, and the estimator has no "modelDir"';
    throw new NotFoundError(`There is no checkpoint ${where}. Train first, or pass "checkpoint".`);
  }
}
