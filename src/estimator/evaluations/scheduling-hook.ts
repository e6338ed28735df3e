// What a process that evaluates for itself shares with the chief of a cluster: the schedules and the history. Both save
// them under one name, so that a run can move between one process and many.

import { type Checkpoint, isCheckpoint } from '../../checkpoint/checkpoint.js';
import { checkArgument } from '../../runtime/options.js';
import { ownValue } from '../../runtime/records.js';
import type { Coordinator, Evaluation, Hook, RunContext, Session } from '../../session/hook.js';
import { hookStateOf } from '../../session/run-state.js';
import type { Call, CallTerms, Verdict } from './call.js';
import type { EvalJob } from './eval-job.js';
import { History, type HistoryState, type PastEvaluation } from './history.js';

const NAME = 'EvaluatorHook';

type StepsByEvaluation = Readonly<Record<string, number>>;

export type ScheduleState = HistoryState & {
  /** When it was saved. */
  readonly globalStep: number;
  readonly terms: CallTerms;
  /** Where each one's current period began. */
  readonly sinceSteps: StepsByEvaluation;
  /** When each last fell due. It is how a cluster's evaluator knows which checkpoints to score. */
  readonly dueSteps: StepsByEvaluation;
};

export function scheduleStateOf(checkpoint: Checkpoint): ScheduleState | undefined {
  return hookStateOf(checkpoint, NAME);
}

/** Every scheduled evaluation that led up to a checkpoint, oldest first. */
export function evaluationsOf(checkpoint: Checkpoint): PastEvaluation[] {
  checkArgument('evaluationsOf: the argument', checkpoint, isCheckpoint);
  return structuredClone([...(scheduleStateOf(checkpoint)?.history ?? [])]);
}

export abstract class SchedulingHook implements Hook {
  readonly name = NAME;
  history = new History();
  protected coordinator!: Coordinator;
  #session!: Session;
  #restoredSinceSteps: StepsByEvaluation = {};
  #dueSteps: Record<string, number> = {};

  constructor(
    protected readonly call: Call,
    private readonly verdict: Verdict,
  ) {}

  afterCreateSession(session: Session, coordinator: Coordinator): void {
    const { globalStep, restoredFrom, clock } = session;
    const resumed = restoredFrom?.finished === false ? this.#restoredSinceSteps : {};
    for (const { name, schedule } of this.call.jobs) schedule.start(ownValue(resumed, name) ?? globalStep, clock);
    this.#session = session;
    this.coordinator = coordinator;
    // The run is over, and lacks only an evaluation, an export or its last save.
    if (this.verdict.stop) coordinator.requestStop(this.verdict.stop);
  }

  saveState(): ScheduleState {
    return {
      ...this.history.state,
      globalStep: this.#session.globalStep,
      terms: this.verdict.terms,
      sinceSteps: Object.fromEntries(this.call.jobs.map(({ name, schedule }) => [name, schedule.sinceStep])),
      dueSteps: this.#dueSteps,
    };
  }

  restoreState(state: ScheduleState): void {
    this.history = new History(state);
    this.#restoredSinceSteps = state.sinceSteps;
    this.#dueSteps = { ...state.dueSteps };
  }

  /** The jobs that fall due after this step, which ends their periods. Mostly none, and then no list is made. */
  protected takeTurns({ globalStep, session }: RunContext): EvalJob[] | undefined {
    let due: EvalJob[] | undefined;
    for (const job of this.call.jobs) {
      if (!job.schedule.takeTurn(globalStep, session.clock)) continue;
      this.#dueSteps[job.name] = globalStep;
      due = [...(due ?? []), job];
    }
    return due;
  }

  /** Tells the training hooks of a result. */
  protected async announce(evaluation: Evaluation): Promise<void> {
    await this.coordinator.announceEvaluation({ ...evaluation, names: this.call.jobs.map(({ name }) => name) });
  }
}
