// Evaluation in the training process: one hook that evaluates between two steps, and one that runs the exporters just
// before the saver, when it is known whether the run stops at this step.
import { isReplaying } from '#platform/runtime/replaying';
import type { Checkpoint } from '../../checkpoint/checkpoint.js';
import { parseState } from '../../runtime/saved-state.js';
import { evaluationsOf, latestOf } from '../../session/evaluation-history.js';
import type { Coordinator, Evaluation, Hook, RunContext, Session } from '../../session/hook.js';
import { hookStateOf } from '../../session/saved-session.js';
import type { RunSinks } from '../../sinks/run-sinks.js';
import { checkCanEvaluateOnDemand, type OnDemandEvaluation } from '../../steering/on-demand-evaluation.js';
import type { Estimator, Scores } from '../estimator.js';
import { type EvalJob, ExportersSchema, type ExportersState } from './eval-job.js';
import { DEFAULT_STOP_REASON, type EvaluationListener } from './listeners.js';
import { exporterNames, SchedulingHook, scheduleStateOf } from './scheduling-hook.js';

const EXPORT_HOOK = 'ExportHook';

export function exportersStateOf(checkpoint: Checkpoint): ExportersState | undefined {
  return hookStateOf(checkpoint, EXPORT_HOOK, ExportersSchema);
}

/** Whether each of these evaluations, and each of their exports, has run for the checkpoint's step. */
export function isEvaluated(checkpoint: Checkpoint, jobs: readonly EvalJob[]): boolean {
  const [{ globalStep }, saved, history] = [checkpoint, scheduleStateOf(checkpoint), evaluationsOf(checkpoint)];
  return (
    saved?.globalStep === globalStep &&
    jobs.every(({ name }) => latestOf(history, name)?.globalStep === globalStep) &&
    exporterNames(jobs).every((name) => saved.terms.exporters.includes(name))
  );
}

/** The evaluations that the exporters have yet to see, with their weights. */
type Unexported = Map<EvalJob, { readonly checkpoint: Checkpoint; readonly evaluation: Evaluation }>;

/** Evaluates on schedule, on a snapshot, and tells the listeners and then the hooks. List it before the user's hooks. */
export class EvaluatorHook extends SchedulingHook {
  readonly #unexported: Unexported = new Map();

  constructor(
    private readonly estimator: Estimator,
    jobs: readonly EvalJob[],
    listeners: readonly EvaluationListener[],
    private readonly sinks: RunSinks,
  ) {
    super(jobs, listeners);
  }

  /** `inherited` gives the exporters' state if a cluster's evaluator has run them since the checkpoint. */
  exportHook(inherited: () => Promise<ExportersState | undefined>): Hook {
    const jobs = this.jobs.filter(({ exporters }) => exporters.length > 0);
    return new ExportHook(jobs, this.#unexported, inherited);
  }

  /** Serves the `evaluate` command. It calls no listener and does not affect the schedule. */
  readonly evaluateOnDemand: OnDemandEvaluation = async (session) => {
    for (const job of this.jobs) checkCanEvaluateOnDemand((await job.openData()).input);
    const [checkpoint, results] = [await session.snapshot(), [] as Evaluation[]];
    for (const job of this.jobs) results.push(await job.evaluate(checkpoint, this.sinks));
    return results;
  };

  begin(): void {
    for (const job of this.jobs) job.begin(this.sinks);
  }

  override afterCreateSession(session: Session, coordinator: Coordinator): void {
    super.afterCreateSession(session, coordinator);
    this.#unexported.clear();
  }

  betweenRuns(context: RunContext): Promise<void> | undefined {
    const due = this.takeTurns(context);
    return due || context.stopRequested ? this.#evaluateBetweenRuns(due ?? [], context.session) : undefined;
  }

  /** Handles a run that ended with its input, or that was stopped after `betweenRuns` in its last step. */
  end(session: Session): Promise<void> {
    return this.#evaluateFinalWeights(session);
  }

  async #evaluateBetweenRuns(due: readonly EvalJob[], session: Session): Promise<void> {
    for (const job of due) await this.#evaluate(job, session);
    if (this.coordinator.stopRequested) await this.#evaluateFinalWeights(session);
    for (const job of due) job.startPeriod(job.sinceStep, session.clock);
  }

  /** These evaluations are unscheduled, so they must not affect a later call's patience or learning rate. */
  async #evaluateFinalWeights(session: Session): Promise<void> {
    const lacksScore = (job: EvalJob): boolean =>
      latestOf(session.evaluations, job.name)?.globalStep !== session.globalStep;
    if (!this.jobs.some(lacksScore)) return;
    await this.coordinator.wrapUp(async () => {
      for (const job of this.jobs) if (lacksScore(job)) await this.#evaluate(job, session);
    });
  }

  async #evaluate(job: EvalJob, session: Session): Promise<void> {
    const contextFor = (listener: EvaluationListener) => ({
      estimator: this.estimator,
      name: job.name,
      globalStep: session.globalStep,
      session,
      requestStop: (reason = DEFAULT_STOP_REASON): void => this.coordinator.requestStop(reason, listener),
    });
    // Each listener gets a new snapshot, as the previous one may have changed the weights.
    for (const listener of this.delegates) {
      await listener.beforeEvaluation?.({ ...contextFor(listener), checkpoint: await session.snapshot() });
    }
    const checkpoint = await session.snapshot();
    const evaluation = await job.evaluate(checkpoint, this.sinks);
    if (job.exporters.length > 0) this.#unexported.set(job, { checkpoint, evaluation: structuredClone(evaluation) });
    for (const listener of this.delegates) {
      await listener.afterEvaluation?.({
        ...contextFor(listener),
        checkpoint,
        metrics: { ...evaluation.metrics } as Scores,
      });
    }
    await this.announce(evaluation);
  }
}

class ExportHook implements Hook {
  readonly name = EXPORT_HOOK;
  readonly runsLast = true;
  /** The step of each job's final export. */
  readonly #finalSteps = new Map<EvalJob, number>();
  #coordinator: Coordinator | undefined;
  #restored: ExportersState = {};

  constructor(
    private readonly jobs: readonly EvalJob[],
    private readonly unexported: Unexported,
    private readonly inherited: () => Promise<ExportersState | undefined>,
  ) {}

  async afterCreateSession({ restoredFrom }: Session, coordinator: Coordinator): Promise<void> {
    if (!this.#coordinator && restoredFrom) this.#restored = (await this.inherited()) ?? this.#restored;
    this.#coordinator = coordinator;
    this.#finalSteps.clear();
    for (const job of this.jobs) {
      const hasChanged = restoredFrom?.changes.some(({ part, name }) => part === 'evaluation' && name === job.name);
      await job.restoreState(this.#restored, { hasChanged });
    }
  }

  betweenRuns(context: RunContext): Promise<void> | undefined {
    return this.unexported.size === 0 ? undefined : this.#exportEvaluated(context.stopRequested);
  }

  async end(session: Session): Promise<void> {
    for (const job of this.jobs) {
      if (this.unexported.has(job) || this.#finalSteps.get(job) === session.globalStep) continue;
      const evaluation = latestOf(session.evaluations, job.name)!;
      this.unexported.set(job, { checkpoint: await session.snapshot(), evaluation });
    }
    await this.#exportEvaluated(true);
  }

  /** Keeps the state of exporters that this call lacks, for a later call that has them again. */
  saveState(): ExportersState {
    return Object.assign({}, this.#restored, ...this.jobs.map((job) => job.saveState()));
  }

  restoreState(state: unknown): void {
    this.#restored = parseState(this.name, ExportersSchema, state);
  }

  async #exportEvaluated(isTheFinalExport: boolean): Promise<void> {
    for (const [job, evaluated] of this.unexported) {
      this.unexported.delete(job);
      if (isReplaying()) continue;
      await job.export({ ...evaluated, isTheFinalExport }, this.#coordinator!.announceExport);
      if (isTheFinalExport) this.#finalSteps.set(job, evaluated.checkpoint.globalStep);
    }
  }
}
