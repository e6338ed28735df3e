// The evaluation schedules, which a single process and the chief of a cluster both use. Both save them under the same
// name, so that a run can move between one process and many.
import * as v from 'valibot';
import type { Checkpoint } from '../../checkpoint/checkpoint.js';
import { ownValue } from '../../runtime/records.js';
import { parseState, recordOf } from '../../runtime/saved-state.js';
import type { Coordinator, Evaluation, Hook, RunContext, Session } from '../../session/hook.js';
import { hookStateOf } from '../../session/saved-session.js';
import type { EvalJob } from './eval-job.js';
import type { EvaluationListener } from './listeners.js';

const NAME = 'EvaluatorHook';

const StateSchema = v.object({
  /**
   * The step at which the state was saved. A plain `train` carries the state along unchanged, so it may be an earlier
   * step.
   */
  globalStep: v.number(),
  terms: v.object({ exporters: v.array(v.string()) }),
  /** Where each evaluation's current period began. */
  sinceSteps: recordOf(v.number()),
  /** The step at which each evaluation was last due. It tells a cluster's evaluator which checkpoints to score. */
  dueSteps: recordOf(v.number()),
});

type ScheduleState = v.InferOutput<typeof StateSchema>;

export function scheduleStateOf(checkpoint: Checkpoint): ScheduleState | undefined {
  return hookStateOf(checkpoint, NAME, StateSchema);
}

export const exporterNames = (jobs: readonly EvalJob[]): string[] =>
  jobs.flatMap(({ exporters }) => exporters.map(({ name }) => name));

export class SchedulingHook implements Hook {
  readonly name = NAME;
  protected coordinator!: Coordinator;
  #session: Session | undefined;
  #restored: ScheduleState | undefined;
  #dueSteps: Record<string, number> = {};

  constructor(
    protected readonly jobs: readonly EvalJob[],
    readonly delegates: readonly EvaluationListener[],
  ) {}

  /** The run's results so far. */
  get evaluations(): readonly Evaluation[] {
    return this.#session?.evaluations ?? [];
  }

  afterCreateSession(session: Session, coordinator: Coordinator): void {
    const { globalStep, clock } = session;
    // The schedule continues across calls, so that a run with a raised limit evaluates at the same steps as an
    // uninterrupted one.
    const resumed = this.#restored?.globalStep === globalStep ? this.#restored.sinceSteps : {};
    for (const job of this.jobs) job.startPeriod(ownValue(resumed, job.name) ?? globalStep, clock);
    this.#session = session;
    this.coordinator = coordinator;
  }

  saveState(): ScheduleState {
    return {
      globalStep: this.#session!.globalStep,
      terms: { exporters: exporterNames(this.jobs) },
      sinceSteps: Object.fromEntries(this.jobs.map(({ name, sinceStep }) => [name, sinceStep])),
      dueSteps: this.#dueSteps,
    };
  }

  restoreState(state: unknown): void {
    this.#restored = parseState(NAME, StateSchema, state);
    this.#dueSteps = { ...this.#restored.dueSteps };
  }

  /**
   * Returns the jobs that are due after this step, and ends their periods. Usually there are none, and no list is
   * allocated.
   */
  protected takeTurns({ globalStep }: RunContext): EvalJob[] | undefined {
    let due: EvalJob[] | undefined;
    for (const job of this.jobs) {
      if (!job.takeTurn(globalStep)) continue;
      this.#dueSteps[job.name] = globalStep;
      due = [...(due ?? []), job];
    }
    return due;
  }

  /** Records a result, and tells the training hooks. */
  protected announce(evaluation: Evaluation): Promise<void> {
    return this.coordinator.announceEvaluation({ ...evaluation, names: this.jobs.map(({ name }) => name) });
  }
}
