// The hooks that make a training run `trainAndEvaluate`: one evaluates between steps, and one exports what it evaluated.
import { Checkpoint } from '../checkpoint/checkpoint.js';
import { checkArgument, rule } from '../runtime/options.js';
import type { MaybePromise } from '../runtime/promises.js';
import type { Coordinator, Evaluation, Hook, RunContext, Session, StopReason } from '../session/hook.js';
import { refuseNearMisses } from '../session/hook-checks.js';
import { runStateOf } from '../session/run-state.js';
import type { RunSinks } from '../sinks/run-sinks.js';
import type { Core } from './core.js';
import type { Estimator, Scores } from './estimator.js';
import type { EvalJob, ExportersState } from './eval-job.js';
import { EvalSchedule } from './eval-schedule.js';
import type { CallTerms } from './finished-call.js';

/** What a listener is given before an evaluation. */
export interface ListenerContext<Owner = Estimator> {
  readonly estimator: Owner;
  /** The evaluation's. */
  readonly name: string;
  readonly globalStep: number;
  /** The state of training at this step, in memory. */
  readonly checkpoint: Checkpoint;
  /** The training session. What `beforeEvaluation` changes in it is evaluated. */
  readonly session: Session;
  /** Ends training at this step. */
  requestStop(reason?: string): void;
}

/** Works between training and evaluation, outside any step. It may run other sessions, or evaluate again. */
export interface EvaluationListener<MetricName extends string = never, Owner = Estimator<MetricName>> {
  beforeEvaluation?(context: ListenerContext<Owner>): MaybePromise<unknown>;
  afterEvaluation?(context: ListenerContext<Owner> & { readonly metrics: Scores<MetricName> }): MaybePromise<unknown>;
}

/** One result in the history of a run. */
export type PastEvaluation = Pick<Evaluation, 'name' | 'globalStep' | 'metrics'>;

export type EvaluatorState = {
  readonly terms: CallTerms;
  readonly history: readonly PastEvaluation[];
  /** By evaluation. */
  readonly directions: Readonly<Record<string, Evaluation['directions']>>;
  readonly sinceSteps: Readonly<Record<string, number>>;
};

const NAME = 'EvaluatorHook';
const LISTENER_METHODS = ['beforeEvaluation', 'afterEvaluation'] as const;

export function evaluatorStateOf(checkpoint: Checkpoint): EvaluatorState | undefined {
  return runStateOf(checkpoint).hooks[`${NAME}#0`] as EvaluatorState | undefined;
}

/** Every scheduled evaluation that led up to a checkpoint, oldest first. */
export function evaluationsOf(checkpoint: Checkpoint): PastEvaluation[] {
  const isCheckpoint = rule('a Checkpoint, such as loadCheckpoint gives', (value) => value instanceof Checkpoint);
  checkArgument('evaluationsOf: the argument', checkpoint, isCheckpoint);
  return structuredClone([...(evaluatorStateOf(checkpoint)?.history ?? [])]);
}

export interface EvaluatorOptions {
  readonly core: Core;
  readonly jobs: readonly EvalJob[];
  readonly listeners: readonly EvaluationListener[];
  readonly sinks: RunSinks;
  readonly terms: CallTerms;
  /** Given when the run is already over, and lacks only an evaluation or an export. */
  readonly standingStop: StopReason | undefined;
}

/** Evaluates on schedule, on a snapshot, and tells the listeners and then the hooks. List it before the user's hooks. */
export class EvaluatorHook implements Hook {
  readonly name = NAME;
  history: PastEvaluation[] = [];
  /** The weights of the evaluations that exporters have yet to see. */
  readonly unexported = new Map<EvalJob, Checkpoint>();
  readonly #options: EvaluatorOptions;
  readonly #entries: readonly { readonly job: EvalJob; readonly schedule: EvalSchedule }[];
  #directions: Record<string, Evaluation['directions']> = {};
  #restoredSinceSteps: EvaluatorState['sinceSteps'] = {};
  #coordinator!: Coordinator;

  constructor(options: EvaluatorOptions) {
    for (const listener of options.listeners) {
      const absent = LISTENER_METHODS.filter((method) => listener[method] === undefined);
      refuseNearMisses('A listener', listener, absent);
    }
    this.#options = options;
    this.#entries = options.jobs.map((job) => ({ job, schedule: new EvalSchedule(job.spec, options.core.config) }));
  }

  afterCreateSession({ globalStep, restoredFrom, clock }: Session, coordinator: Coordinator): void {
    const resumed = restoredFrom?.finished === false ? this.#restoredSinceSteps : {};
    for (const { job, schedule } of this.#entries) schedule.start(resumed[job.name] ?? globalStep, clock);
    this.#coordinator = coordinator;
    if (this.#options.standingStop) coordinator.requestStop(this.#options.standingStop);
  }

  betweenRuns({ globalStep, session, stopRequested }: RunContext): Promise<void> | undefined {
    let due: EvalJob[] | undefined;
    for (const { job, schedule } of this.#entries) {
      if (schedule.takeTurn(globalStep, session.clock) || stopRequested) due = [...(due ?? []), job];
    }
    return due && this.#evaluateBetweenRuns(due, session);
  }

  /** For a run that the input ended, or that was stopped later in its last step than `betweenRuns` could see. */
  end(session: Session): Promise<void> {
    return this.#evaluateFinalWeights(session);
  }

  /** The last result of a job. */
  latest({ name }: EvalJob): Evaluation | undefined {
    const past = this.history.findLast((each) => each.name === name);
    return past && { ...past, metrics: { ...past.metrics }, directions: this.#directions[name]! };
  }

  saveState(): EvaluatorState {
    const sinceSteps = Object.fromEntries(this.#entries.map(({ job, schedule }) => [job.name, schedule.sinceStep]));
    return { terms: this.#options.terms, history: this.history, directions: this.#directions, sinceSteps };
  }

  restoreState({ history, directions, sinceSteps }: EvaluatorState): void {
    this.history = [...history];
    this.#directions = { ...directions };
    this.#restoredSinceSteps = sinceSteps;
  }

  async #evaluateBetweenRuns(due: readonly EvalJob[], session: Session): Promise<void> {
    for (const job of due) await this.#evaluate(job, session);
    if (this.#coordinator.stopRequested) await this.#evaluateFinalWeights(session);
    for (const { job, schedule } of this.#entries) if (due.includes(job)) schedule.noteFinished(session.clock);
  }

  async #evaluateFinalWeights(session: Session): Promise<void> {
    for (const job of this.#options.jobs) {
      if (this.latest(job)?.globalStep !== session.globalStep) await this.#evaluate(job, session);
    }
  }

  async #evaluate(job: EvalJob, session: Session): Promise<void> {
    const { core, jobs, listeners, sinks } = this.#options;
    const { name } = job;
    const { globalStep } = session;
    const requestStop = (reason = 'a listener asked to stop'): void => this.#coordinator.requestStop(reason);
    const context = { estimator: core.estimator, name, globalStep, session, requestStop };

    // Each gets a snapshot of its own, as the one before it may have changed the weights.
    for (const listener of listeners)
      await listener.beforeEvaluation?.({ ...context, checkpoint: await session.snapshot() });
    const checkpoint = await session.snapshot();
    const evaluation = await job.evaluate(checkpoint, sinks);
    const metrics = evaluation.metrics as Scores;
    this.history.push({ name, globalStep, metrics: { ...metrics } });
    this.#directions[name] = evaluation.directions;
    if (job.exporters.length > 0) this.unexported.set(job, checkpoint);

    for (const listener of listeners) {
      await listener.afterEvaluation?.({ ...context, checkpoint, metrics: { ...metrics } });
    }
    await this.#coordinator.announceEvaluation({ ...evaluation, names: jobs.map((each) => each.name) });
  }
}

/** Runs the exporters just before the saver, when it is known whether the run stops at this step. */
export class ExportHook implements Hook {
  readonly name = 'ExportHook';
  readonly runsLast = true;
  readonly #evaluator: EvaluatorHook;
  readonly #jobs: readonly EvalJob[];
  readonly #sinks: RunSinks;
  /** The step of each job's final export. */
  readonly #finalSteps = new Map<EvalJob, number>();
  #restored: ExportersState = {};

  constructor(evaluator: EvaluatorHook, jobs: readonly EvalJob[], sinks: RunSinks) {
    this.#evaluator = evaluator;
    this.#jobs = jobs.filter(({ exporters }) => exporters.length > 0);
    this.#sinks = sinks;
  }

  betweenRuns(context: RunContext): Promise<void> | undefined {
    return this.#evaluator.unexported.size === 0 ? undefined : this.#exportEvaluated(context.stopRequested);
  }

  async end(session: Session): Promise<void> {
    const { unexported } = this.#evaluator;
    for (const job of this.#jobs) {
      if (unexported.has(job) || this.#finalSteps.get(job) === session.globalStep) continue;
      unexported.set(job, await session.snapshot());
    }
    await this.#exportEvaluated(true);
  }

  /** An exporter that this call lacks keeps its best, for a later call that has it again. */
  saveState(): ExportersState {
    return Object.assign({}, this.#restored, ...this.#jobs.map((job) => job.saveState()));
  }

  restoreState(state: ExportersState): void {
    this.#restored = state;
    for (const job of this.#jobs) job.restoreState(state);
  }

  async #exportEvaluated(isFinal: boolean): Promise<void> {
    const { unexported } = this.#evaluator;
    for (const [job, checkpoint] of unexported) {
      unexported.delete(job);
      await job.export(checkpoint, this.#evaluator.latest(job)!, isFinal, this.#sinks);
      if (isFinal) this.#finalSteps.set(job, checkpoint.globalStep);
    }
  }
}
