import type { NoticeReader } from '../../cluster/notice.js';
import type { Coordinator, Evaluation, Hook, RunContext, Session, StopReason } from '../../session/hook.js';
import { EvalSchedule } from '../eval-schedule.js';
import type { PastEvaluation } from '../evaluator-hook.js';
import type { CallTerms } from '../finished-call.js';
import type { ChiefState, Evaluations, EvaluatorNotice } from './evaluator.js';

interface Options extends Pick<Evaluations, 'core' | 'jobs'> {
  readonly evaluator: NoticeReader<EvaluatorNotice>;
  readonly terms: CallTerms;
  readonly standingStop: StopReason | undefined;
  requestSave(): void;
}

/** The chief's side of evaluation: saves when one falls due, and tells the hooks of each result as it comes back. */
export class RemoteEvaluationsHook implements Hook {
  /** It takes that hook's place, and keeps its state, so that a run can move between one process and many. */
  readonly name = 'EvaluatorHook';
  readonly #options: Options;
  readonly #schedules: ReadonlyMap<string, EvalSchedule>;
  #history: PastEvaluation[] = [];
  #directions: Record<string, Evaluation['directions']> = {};
  #dueSteps: Record<string, number> = {};
  #restoredSinceSteps: ChiefState['sinceSteps'] = {};
  #heard: EvaluatorNotice | undefined;

  constructor(options: Options) {
    this.#options = options;
    this.#schedules = new Map(
      options.jobs.map(({ name, spec }) => [name, new EvalSchedule(spec, options.core.config)]),
    );
  }

  afterCreateSession({ globalStep, restoredFrom, clock }: Session, coordinator: Coordinator): void {
    const resumed = restoredFrom?.finished === false ? this.#restoredSinceSteps : {};
    for (const [name, schedule] of this.#schedules) schedule.start(resumed[name] ?? globalStep, clock);
    this.#heard = undefined;
    if (this.#options.standingStop) coordinator.requestStop(this.#options.standingStop);
  }

  betweenRuns(context: RunContext): Promise<void> | undefined {
    for (const [name, schedule] of this.#schedules) {
      if (!schedule.takeTurn(context.globalStep, context.session.clock)) continue;
      this.#dueSteps[name] = context.globalStep;
      this.#options.requestSave();
    }
    const { latest } = this.#options.evaluator;
    return latest && latest !== this.#heard ? this.#hear(latest, context) : undefined;
  }

  saveState(): ChiefState {
    const sinceSteps = Object.fromEntries([...this.#schedules].map(([name, { sinceStep }]) => [name, sinceStep]));
    return {
      terms: this.#options.terms,
      history: this.#history,
      directions: this.#directions,
      sinceSteps,
      dueSteps: this.#dueSteps,
    };
  }

  restoreState({ history, directions, sinceSteps, dueSteps }: ChiefState): void {
    this.#history = [...history];
    this.#directions = { ...directions };
    this.#restoredSinceSteps = sinceSteps;
    this.#dueSteps = { ...dueSteps };
  }

  async #hear(notice: EvaluatorNotice, context: RunContext): Promise<void> {
    this.#heard = notice;
    const names = [...this.#schedules.keys()];
    const lastSteps = new Map(this.#history.map(({ name, globalStep }) => [name, globalStep]));
    for (const past of notice.history) {
      const { name, globalStep } = past;
      if (!names.includes(name) || globalStep <= (lastSteps.get(name) ?? -1)) continue;
      this.#history.push(past);
      this.#directions[name] = notice.directions[name]!;
      await context.announceEvaluation({
        ...past,
        metrics: { ...past.metrics },
        directions: this.#directions[name],
        names,
      });
    }
    if (notice.stopRequest) context.requestStop(notice.stopRequest);
  }
}
