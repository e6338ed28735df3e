// The evaluator's role: scores the checkpoints that the chief saves, exports them, and posts the results for it to hear.
import type { Checkpoint } from '../../checkpoint/checkpoint.js';
import type { Member, Outcome } from '../../cluster/member.js';
import { NoticeReader, NoticeWriter, POLL_SECS } from '../../cluster/notice.js';
import { systemClock } from '../../runtime/clock.js';
import { FailedPreconditionError } from '../../runtime/errors.js';
import { runStateOf } from '../../session/run-state.js';
import { RunSinks } from '../../sinks/run-sinks.js';
import { outcomeOf } from '../../sinks/sink.js';
import type { Core } from '../core.js';
import type { Scores } from '../estimator.js';
import type { EvalJob, ExportersState } from '../eval-job.js';
import {
  type EvaluationListener,
  type EvaluatorState,
  evaluatorStateOf,
  type PastEvaluation,
} from '../evaluator-hook.js';

/** It is also all that an evaluator needs to go on after a kill. */
export type EvaluatorNotice = Pick<EvaluatorState, 'history' | 'directions'> & {
  readonly exporters: ExportersState;
  /** Why a listener wants training to stop. */
  readonly stopRequest?: string | undefined;
  /** The step of the final weights, once they have been scored and exported. */
  readonly finalStep?: number | undefined;
};

/** The chief keeps the schedule. Each checkpoint says when each evaluation last fell due. */
export type ChiefState = EvaluatorState & { readonly dueSteps?: Readonly<Record<string, number>> };

export interface Evaluations {
  readonly core: Core;
  readonly jobs: readonly EvalJob[];
  readonly listeners: readonly EvaluationListener[];
}

class Evaluator {
  readonly #sinks: RunSinks;
  /** The step that each job last scored in this process. */
  readonly #scored = new Map<EvalJob, number>();
  #notice: EvaluatorNotice;
  #writer: NoticeWriter<EvaluatorNotice> | undefined;

  constructor(
    private readonly work: Evaluations,
    notice: EvaluatorNotice,
  ) {
    this.#sinks = new RunSinks({ modelDir: work.core.modelDir, sinks: work.core.config.sinks });
    this.#notice = { ...notice, finalStep: undefined };
  }

  get history(): readonly PastEvaluation[] {
    return this.#notice.history;
  }

  async during<Result>(body: () => Promise<Result>): Promise<Result> {
    const { core, jobs } = this.work;
    for (const job of jobs) {
      await job.begin(this.#sinks);
      job.restoreState(this.#notice.exporters);
    }
    this.#writer = new NoticeWriter(core.modelDir, 'evaluator', this.#notice);
    let failure: unknown;
    try {
      await this.#post({});
      this.#sinks.open({ mode: 'eval', globalStep: this.history.at(-1)?.globalStep ?? 0 });
      return await body();
    } catch (error) {
      failure = error;
      throw error;
    } finally {
      await this.#writer.close();
      await this.#sinks.close(outcomeOf(failure, undefined));
    }
  }

  async scoreIfDue(checkpoint: Checkpoint): Promise<void> {
    const { dueSteps = {} } = (evaluatorStateOf(checkpoint) ?? {}) as Partial<ChiefState>;
    for (const job of this.work.jobs) {
      const scoredStep = this.#latest(job)?.globalStep ?? -1;
      if ((dueSteps[job.name] ?? -1) <= scoredStep) continue;
      await this.#score(job, checkpoint);
      await this.#export(job, checkpoint, false);
    }
  }

  async finish(checkpoint: Checkpoint): Promise<void> {
    for (const job of this.work.jobs) {
      if (this.#scored.get(job) !== checkpoint.globalStep) await this.#score(job, checkpoint);
      await this.#export(job, checkpoint, true);
    }
    await this.#post({ finalStep: checkpoint.globalStep, stopRequest: undefined });
  }

  async #score(job: EvalJob, checkpoint: Checkpoint): Promise<void> {
    const { core, listeners } = this.work;
    const { name } = job;
    const { globalStep } = checkpoint;
    let { stopRequest } = this.#notice;
    const context = <Extra extends object>(extra: Extra) => ({
      ...extra,
      estimator: core.estimator,
      name,
      globalStep,
      checkpoint,
      requestStop(reason = 'a listener asked to stop'): void {
        stopRequest ??= reason;
      },
      get session(): never {
        throw new FailedPreconditionError('A listener on an evaluator has no training session. Use its "checkpoint".');
      },
    });
    for (const listener of listeners) await listener.beforeEvaluation?.(context({}));
    const evaluation = await job.evaluate(await core.weights(checkpoint), this.#sinks);
    this.#sinks.evaluation(evaluation);
    const metrics = { ...evaluation.metrics };
    for (const listener of listeners)
      await listener.afterEvaluation?.(context({ metrics: evaluation.metrics as Scores }));

    this.#scored.set(job, globalStep);
    const others = this.history.filter((past) => past.name !== name || past.globalStep !== globalStep);
    const directions = { ...this.#notice.directions, [name]: evaluation.directions };
    this.#notice = { ...this.#notice, history: [...others, { name, globalStep, metrics }], directions, stopRequest };
  }

  /** The result is posted with the exporters' state, so that a kill between the two repeats both. */
  async #export(job: EvalJob, checkpoint: Checkpoint, isFinal: boolean): Promise<void> {
    await job.export(
      checkpoint,
      { ...this.#latest(job)!, directions: this.#notice.directions[job.name]! },
      isFinal,
      this.#sinks,
    );
    await this.#post({ exporters: { ...this.#notice.exporters, ...job.saveState() } });
  }

  #latest({ name }: EvalJob): PastEvaluation | undefined {
    return this.history.findLast((past) => past.name === name);
  }

  #post(changes: Partial<EvaluatorNotice>): Promise<void> {
    this.#notice = { ...this.#notice, ...changes };
    return this.#writer!.post(this.#notice);
  }
}

/** Goes on from an earlier evaluator, or else from a run that evaluated in its own process. */
async function createEvaluator(work: Evaluations): Promise<Evaluator> {
  const reader = await NoticeReader.open<EvaluatorNotice>(work.core.modelDir, 'evaluator');
  reader.close();
  if (reader.latest) return new Evaluator(work, reader.latest);
  const checkpoint = await work.core.latest();
  const { history = [], directions = {} } = (checkpoint && evaluatorStateOf(checkpoint)) ?? {};
  const exporters = (checkpoint && runStateOf(checkpoint).hooks['ExportHook#0']) ?? {};
  return new Evaluator(work, { history, directions, exporters: exporters as ExportersState });
}

/** Evaluates until the chief is done, or at once if it is `known` to be. It skips to the newest checkpoint if it lags. */
export async function runEvaluator(
  work: Evaluations,
  member: Member,
  known: Outcome | undefined,
): Promise<Outcome & { readonly history: readonly PastEvaluation[] }> {
  const evaluator = await createEvaluator(work);
  return evaluator.during(async () => {
    for (;;) {
      // Asked first, so that the checkpoint which is read next is the one that the outcome speaks of.
      const outcome = known ?? member.chiefsOutcome();
      const checkpoint = await work.core.latest();
      if (outcome) {
        if (checkpoint && outcome.stopReason.kind !== 'signal') await evaluator.finish(checkpoint);
        return { ...outcome, history: evaluator.history };
      }
      if (checkpoint) await evaluator.scoreIfDue(checkpoint);
      await systemClock.sleep(POLL_SECS);
    }
  });
}
