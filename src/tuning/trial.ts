// One trial of a search. It is the user's own training call, which a hook pauses after a given number of evaluations.
// The same call later resumes it exactly, so a paused trial holds nothing in memory.
import { files } from '#platform/checkpoint/files';
import { CheckpointFolder } from '../checkpoint/folder.js';
import type { Direction } from '../metrics/metric.js';
import { AbortedError, InvalidArgumentError, NanLossError, NotFoundError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { roundToDigits } from '../runtime/numbers.js';
import { mapValues, ownValue } from '../runtime/records.js';
import { didYouMean, listNames } from '../runtime/wording.js';
import type { Evaluation, Hook, Session } from '../session/hook.js';
import { readRecord, TRIAL_FILE, type TrialRecord, trialSchema, writeRecord } from './search-files.js';
import { describeParam } from './space.js';

/** What the `train` function of a search is given. Pass `modelDir` and `hooks` on to `fit` or `trainAndEvaluate`. */
export interface TrialArgs<Params> {
  readonly params: Params;
  readonly modelDir: string;
  readonly hooks: Hook[];
}

/** How one trial of a search ended. */
export interface Trial<Params> {
  readonly params: Params;
  /**
   * The metric at the trial's last evaluation, or at its best if early stopping ended it. It is NaN for a lost trial.
   */
  readonly score: number;
  readonly steps: number;
  readonly modelDir: string;
  /** `'pruned'` if the search stopped it early, and `'lost'` if it diverged. */
  readonly status: 'finished' | 'pruned' | 'lost';
}

/** What all the trials of a search share. */
interface Objective<Params> {
  readonly metric: string;
  readonly direction: Direction;
  train(args: TrialArgs<Params>): unknown;
}

/** Orders scores from the best to the worst. */
export const byScore = (direction: Direction) => (a: number, b: number) => (direction === 'decrease' ? a - b : b - a);

export class TrialRun<Params extends object> {
  readonly #objective: Objective<Params>;
  readonly #params: Params;
  readonly #modelDir: string;
  readonly #path: string;
  #record: TrialRecord = { status: 'unfinished', steps: 0, stoppedEarly: false, evaluations: [] };

  constructor(objective: Objective<Params>, params: Params, modelDir: string) {
    this.#objective = objective;
    this.#params = params;
    this.#modelDir = modelDir;
    this.#path = files.join(modelDir, TRIAL_FILE);
  }

  /** Loads the record that an earlier call of the search saved. */
  async load(): Promise<void> {
    this.#record = (await readRecord(this.#path, trialSchema)) ?? this.#record;
  }

  get isLost(): boolean {
    return this.#record.status === 'lost';
  }

  get evaluationCount(): number {
    return this.#record.evaluations.length;
  }

  /** The trial's score after `count` evaluations, or its final one if it has had fewer. */
  scoreAt(count: number): number {
    const { evaluations, stoppedEarly } = this.#record;
    const scores = evaluations.map(({ score }) => score);
    if (count < scores.length) return scores[count - 1]!;
    return (stoppedEarly ? scores.sort(byScore(this.#objective.direction))[0] : scores.at(-1)) ?? Number.NaN;
  }

  /** Whether the trial reached `count` evaluations, or its end, without diverging. */
  hasSurvived(count: number): boolean {
    return !this.isLost || this.evaluationCount >= count;
  }

  result(): Trial<Params> {
    const { status, steps } = this.#record;
    const score = this.isLost ? Number.NaN : this.scoreAt(Number.POSITIVE_INFINITY);
    const ending = status === 'finished' || status === 'lost' ? status : 'pruned';
    return { params: this.#params, score, steps, modelDir: this.#modelDir, status: ending };
  }

  /** Trains until the trial has had `count` evaluations, or to its end if `count` is infinite. */
  async advanceTo(count: number): Promise<void> {
    const record = this.#record;
    if (await this.#hasReached(count)) return;
    const { hook, ending } = this.#watcher(count);
    try {
      await this.#objective.train({ params: this.#params, modelDir: this.#modelDir, hooks: [hook] });
      record.status = ending();
    } catch (error) {
      if (!(error instanceof NanLossError)) throw error;
      record.status = 'lost';
    }
    await this.#save();
    const outcome = this.isLost ? 'diverged' : `${this.#objective.metric} ${roundToDigits(this.scoreAt(count), 5)}`;
    log.info(`${this.#modelDir}: ${outcome} at step ${record.steps}, with ${JSON.stringify(this.#describeParams())}`);
  }

  async #hasReached(count: number): Promise<boolean> {
    const { status, evaluations } = this.#record;
    if (status === 'lost') return true;
    // A finished trial is called again if `count` is infinite. That takes no step, but lets the run refuse changed code
    // or data, and follow a raised limit.
    if (status === 'finished') return Number.isFinite(count);
    const step = evaluations[count - 1]?.step;
    return step !== undefined && (await new CheckpointFolder(this.#modelDir).steps()).some((saved) => saved >= step);
  }

  #describeParams() {
    return mapValues({ ...this.#params } as Record<string, unknown>, describeParam);
  }

  #save(): Promise<void> {
    return writeRecord(this.#path, { params: this.#describeParams(), ...this.#record });
  }

  /** The hook for one call to `train`, and a function that says afterwards how that call ended. */
  #watcher(count: number): { hook: Hook; ending(): TrialRecord['status'] } {
    const record = this.#record;
    let session: Session | undefined;
    let hasDiverged = false;
    const hook: Hook = {
      name: 'tune',
      afterCreateSession: (created) => {
        if (created.modelDir === undefined || files.resolve(created.modelDir) !== this.#modelDir) {
          throw new InvalidArgumentError('tune: "train" must train in the "modelDir" that it is given.');
        }
        session = created;
        // The file may be ahead of the checkpoint, if the process was killed between the two.
        record.evaluations = record.evaluations.filter(({ step }) => step <= created.globalStep);
        created.writer.params(this.#describeParams());
      },
      afterRun({ loss = 0, stopRequested }) {
        // A NaN policy such as `TerminateOnNaN` stops the run and keeps its last good weights, which may still score.
        hasDiverged ||= stopRequested && !Number.isFinite(loss);
      },
      afterEvaluation: (context, evaluation) => {
        if (evaluation.name !== (evaluation.names?.[0] ?? evaluation.name)) return undefined;
        const [step, score] = [evaluation.globalStep, this.#scoreIn(evaluation)];
        hasDiverged ||= !Number.isFinite(score);
        if (!hasDiverged)
          record.evaluations = [...record.evaluations.filter((each) => each.step < step), { step, score }];
        Object.assign(record, { status: 'unfinished', steps: step, stoppedEarly: false });
        const isDue = hasDiverged || record.evaluations.length >= count;
        if (isDue && !context.stopRequested) context.requestPause('the search turns to another trial');
        // The record is written before the step's checkpoint, so no evaluation that a resumed run skips is missing.
        return this.#save();
      },
      end: ({ stopReason }) => {
        record.stoppedEarly = stopReason?.kind === 'hook';
        if (hasDiverged || record.evaluations.length > 0) record.status = hasDiverged ? 'lost' : 'finished';
        return this.#save();
      },
      close() {
        record.steps = session?.globalStep ?? record.steps;
      },
    };
    const ending = (): TrialRecord['status'] => {
      if (hasDiverged) return 'lost';
      const reason = session?.stopReason;
      if (reason?.kind === 'signal') {
        if (record.evaluations.length >= count) return 'unfinished';
        throw new AbortedError(
          `tune: ${this.#modelDir} was paused (${reason.message}). The same call goes on from here.`,
        );
      }
      if (record.status === 'finished') return 'finished';
      throw new InvalidArgumentError(
        'tune saw no evaluation. "train" must pass on the "hooks" that it is given, return the promise of its call, ' +
          'and evaluate: through validation data in fit, or through trainAndEvaluate.',
      );
    };
    return { hook, ending };
  }

  #scoreIn({ metrics }: Evaluation): number {
    const { metric } = this.#objective;
    const score = ownValue(metrics, metric);
    if (score !== undefined) return score;
    const known = Object.keys(metrics);
    const hint = metric.startsWith('val_') ? ' Leave out "val_".' : didYouMean(metric, known);
    throw new NotFoundError(`tune watches "${metric}", but the evaluation reports ${listNames(known)}.${hint}`);
  }
}
