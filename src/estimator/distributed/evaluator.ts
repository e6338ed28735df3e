// The evaluator's role: scores the checkpoints that the chief saves, exports them, and posts the results for it to hear.

import type { Checkpoint } from '../../checkpoint/checkpoint.js';
import type { Member, Outcome } from '../../cluster/member.js';
import { NoticeWriter, POLL_SECS, readNotice } from '../../cluster/notice.js';
import { systemClock } from '../../runtime/clock.js';
import { FailedPreconditionError } from '../../runtime/errors.js';
import { ownValue } from '../../runtime/records.js';
import type { RunSinks } from '../../sinks/run-sinks.js';
import type { Scores } from '../estimator.js';
import type { Call, CallResult } from '../evaluations/call.js';
import type { EvalJob, ExportersState } from '../evaluations/eval-job.js';
import { exportersStateOf } from '../evaluations/export-hook.js';
import { History, type HistoryState } from '../evaluations/history.js';
import { DEFAULT_STOP_REASON, type ListenerContext } from '../evaluations/listeners.js';
import { scheduleStateOf } from '../evaluations/scheduling-hook.js';
import { withEvaluationSinks } from '../inference.js';

/** It is also all that an evaluator needs to go on after a kill. */
export type EvaluatorNotice = HistoryState & {
  readonly exporters: ExportersState;
  /** Why a listener wants training to stop. */
  readonly stopRequest?: string | undefined;
  /** The step of the final weights, once they have been scored and exported. */
  readonly finalStep?: number | undefined;
};

const lastStepOf = (state: HistoryState | undefined): number => state?.history.at(-1)?.globalStep ?? -1;

/** An evaluator's notice, unless one process has since evaluated for itself, or its checkpoints are gone. */
export async function evaluatorsWork(
  modelDir: string,
  checkpoint: Checkpoint | undefined,
): Promise<EvaluatorNotice | undefined> {
  const notice = checkpoint && (await readNotice<EvaluatorNotice>(modelDir, 'evaluator'));
  if (!notice) return undefined;
  const step = lastStepOf(notice);
  if (step < lastStepOf(scheduleStateOf(checkpoint)) || step > checkpoint.globalStep) return undefined;
  return { ...notice, exporters: { ...exportersStateOf(checkpoint), ...notice.exporters } };
}

class Evaluator {
  readonly history: History;
  /** The step that each job last scored in this process. */
  readonly #scored = new Map<EvalJob, number>();
  readonly #writer: NoticeWriter<EvaluatorNotice>;
  #exporters: ExportersState;
  #stopRequest: string | undefined;

  constructor(
    private readonly call: Call,
    private readonly sinks: RunSinks,
    start: EvaluatorNotice,
  ) {
    this.history = new History(start);
    this.#exporters = start.exporters;
    this.#stopRequest = start.stopRequest;
    this.#writer = new NoticeWriter(call.core.modelDir, 'evaluator', this.#notice());
  }

  /** Evaluates until the chief has an outcome. It skips to the newest checkpoint if it lags. */
  async run(chiefsOutcome: () => Outcome | undefined): Promise<Outcome> {
    try {
      for (const job of this.call.jobs) {
        await job.begin(this.sinks);
        job.restoreState(this.#exporters);
      }
      await this.#writer.post(this.#notice());
      for (;;) {
        // Asked first, so that the checkpoint which is read next is the one that the outcome speaks of.
        const outcome = chiefsOutcome();
        const checkpoint = await this.call.core.latest();
        if (outcome) {
          if (checkpoint && outcome.stopReason.kind !== 'signal') await this.#finish(checkpoint);
          return outcome;
        }
        if (checkpoint) await this.#scoreIfDue(checkpoint);
        await systemClock.sleep(POLL_SECS);
      }
    } finally {
      await this.#writer.close();
    }
  }

  async #scoreIfDue(checkpoint: Checkpoint): Promise<void> {
    const dueSteps = scheduleStateOf(checkpoint)?.dueSteps;
    for (const job of this.call.jobs) {
      if ((ownValue(dueSteps, job.name) ?? -1) <= this.history.latestStep(job.name)) continue;
      await this.#score(job, checkpoint);
      await this.#export(job, checkpoint, false);
    }
  }

  async #finish(checkpoint: Checkpoint): Promise<void> {
    for (const job of this.call.jobs) {
      if (this.#scored.get(job) !== checkpoint.globalStep) await this.#score(job, checkpoint);
      await this.#export(job, checkpoint, true);
    }
    await this.#writer.post({ ...this.#notice(), finalStep: checkpoint.globalStep, stopRequest: undefined });
  }

  async #score(job: EvalJob, checkpoint: Checkpoint): Promise<void> {
    const { core, listeners } = this.call;
    for (const listener of listeners) await listener.beforeEvaluation?.(this.#listenerContext(job, checkpoint));
    const evaluation = await job.evaluate(await core.weights(checkpoint), this.sinks);
    this.sinks.evaluation(evaluation);
    this.history.add(evaluation);
    this.#scored.set(job, checkpoint.globalStep);
    for (const listener of listeners) {
      const metrics = { ...evaluation.metrics } as Scores;
      await listener.afterEvaluation?.(Object.assign(this.#listenerContext(job, checkpoint), { metrics }));
    }
  }

  #listenerContext({ name }: EvalJob, checkpoint: Checkpoint): ListenerContext {
    const requestStop = (reason = DEFAULT_STOP_REASON): void => {
      this.#stopRequest ??= reason;
    };
    const context = {
      estimator: this.call.core.estimator,
      name,
      globalStep: checkpoint.globalStep,
      checkpoint,
      requestStop,
    };
    // Not enumerable, so that a listener may spread or log its context.
    return Object.defineProperty(context as ListenerContext, 'session', { get: refuseSession });
  }

  /** The result is posted with the exporters' state, so that a kill between the two repeats both. */
  async #export(job: EvalJob, checkpoint: Checkpoint, isTheFinalExport: boolean): Promise<void> {
    await job.export({ checkpoint, evaluation: this.history.latest(job.name)!, isTheFinalExport }, this.sinks);
    this.#exporters = { ...this.#exporters, ...job.saveState() };
    await this.#writer.post(this.#notice());
  }

  #notice(): EvaluatorNotice {
    return { ...this.history.state, exporters: this.#exporters, stopRequest: this.#stopRequest };
  }
}

function refuseSession(): never {
  throw new FailedPreconditionError('A listener on an evaluator has no training session. Use its "checkpoint".');
}

/** Goes on from an earlier evaluator, or else from a run that evaluated in its own process. */
async function startOf({ core }: Call): Promise<EvaluatorNotice> {
  const checkpoint = await core.latest();
  const own = {
    ...new History(checkpoint && scheduleStateOf(checkpoint)).state,
    exporters: (checkpoint && exportersStateOf(checkpoint)) ?? {},
  };
  return (await evaluatorsWork(core.modelDir, checkpoint)) ?? own;
}

/** Evaluates until the chief is done, or at once if it is `known` to be. */
export async function runEvaluator(call: Call, member: Member, known: Outcome | undefined): Promise<CallResult> {
  const start = await startOf(call);
  return withEvaluationSinks(call.core, Math.max(lastStepOf(start), 0), async (sinks) => {
    const evaluator = new Evaluator(call, sinks, start);
    const { globalStep, stopReason } = await evaluator.run(() => known ?? member.chiefsOutcome());
    return { globalStep, stopReason, history: evaluator.history.state.history };
  });
}
