// Evaluates between two steps of training, in the same process.
import type { Checkpoint } from '../../checkpoint/checkpoint.js';
import type { RunContext, Session } from '../../session/hook.js';
import type { RunSinks } from '../../sinks/run-sinks.js';
import type { Scores } from '../estimator.js';
import type { Call, Verdict } from './call.js';
import type { EvalJob } from './eval-job.js';
import { DEFAULT_STOP_REASON } from './listeners.js';
import { SchedulingHook } from './scheduling-hook.js';

/** Evaluates on schedule, on a snapshot, and tells the listeners and then the hooks. List it before the user's hooks. */
export class EvaluatorHook extends SchedulingHook {
  /** The weights of the evaluations that exporters have yet to see. */
  readonly unexported = new Map<EvalJob, Checkpoint>();

  constructor(
    call: Call,
    verdict: Verdict,
    private readonly sinks: RunSinks,
  ) {
    super(call, verdict);
  }

  betweenRuns(context: RunContext): Promise<void> | undefined {
    const scheduled = this.takeTurns(context);
    const due = context.stopRequested ? this.call.jobs : scheduled;
    return due && this.#evaluateBetweenRuns(due, context.session);
  }

  /** For a run that the input ended, or that was stopped later in its last step than `betweenRuns` could see. */
  end(session: Session): Promise<void> {
    return this.#evaluateFinalWeights(session);
  }

  async #evaluateBetweenRuns(due: readonly EvalJob[], session: Session): Promise<void> {
    for (const job of due) await this.#evaluate(job, session);
    if (this.coordinator.stopRequested) await this.#evaluateFinalWeights(session);
    for (const { schedule } of due) schedule.noteFinished(session.clock);
  }

  async #evaluateFinalWeights(session: Session): Promise<void> {
    for (const job of this.call.jobs) {
      if (this.history.latestStep(job.name) !== session.globalStep) await this.#evaluate(job, session);
    }
  }

  async #evaluate(job: EvalJob, session: Session): Promise<void> {
    const { core, listeners } = this.call;
    const requestStop = (reason = DEFAULT_STOP_REASON): void => this.coordinator.requestStop(reason);
    const context = { estimator: core.estimator, name: job.name, globalStep: session.globalStep, session, requestStop };

    // Each gets a snapshot of its own, as the one before it may have changed the weights.
    for (const listener of listeners) {
      await listener.beforeEvaluation?.({ ...context, checkpoint: await session.snapshot() });
    }
    const checkpoint = await session.snapshot();
    const evaluation = await job.evaluate(checkpoint, this.sinks);
    this.history.add(evaluation);
    if (job.exporters.length > 0) this.unexported.set(job, checkpoint);

    for (const listener of listeners) {
      await listener.afterEvaluation?.({ ...context, checkpoint, metrics: { ...evaluation.metrics } as Scores });
    }
    await this.announce(evaluation);
  }
}
