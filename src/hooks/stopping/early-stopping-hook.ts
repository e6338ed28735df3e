// What every kind of early stopping shares: which evaluations count, when to decide, and that a decision outlives a
// kill. What to decide is a StoppingRule's business.
import { NotFoundError } from '../../runtime/errors.js';
import { log } from '../../runtime/logger.js';
import { checkAtMostOne, is, type Rules } from '../../runtime/options.js';
import type { MaybePromise } from '../../runtime/promises.js';
import type { SavedState } from '../../runtime/saved-state.js';
import { GLOBAL_STEP } from '../../runtime/variables.js';
import { didYouMean, listNames } from '../../runtime/wording.js';
import type { Coordinator, Evaluation, Hook, RunContext, Session } from '../../session/hook.js';
import { SecondOrStepTimer, type TimerState } from '../second-or-step-timer.js';

/** Which evaluations an early stopper hears, and when it decides: at each of them, unless it is given a period. */
export interface EarlyStoppingSchedule {
  /** The default is the first evaluation spec. */
  readonly evalName?: string | undefined;
  readonly runEverySteps?: number | undefined;
  readonly runEverySecs?: number | undefined;
}

export const SCHEDULE_RULES: Rules<EarlyStoppingSchedule> = {
  evalName: is.nonEmptyString,
  runEverySteps: is.nonNegativeInteger,
  runEverySecs: is.nonNegative,
};

/** What is kept of an evaluation. */
export type Heard = Pick<Evaluation, 'globalStep' | 'metrics' | 'directions'>;

export interface StoppingRule {
  /** For a rule that judges by a metric: throws if it could not judge by this evaluation. */
  check?(evaluation: Heard): void;
  /** Takes in one of the watched evaluations. */
  observe(evaluation: Heard): void;
  /** Why to stop, if the run should. */
  judge(globalStep: number): MaybePromise<string | undefined>;
  reset(): void;
  saveState(): SavedState;
  restoreState(state: SavedState): void;
}

type State = {
  readonly evalName: string | undefined;
  readonly hasHeard: boolean;
  readonly hasStopped: boolean;
  readonly unread: readonly Heard[];
  readonly timer: TimerState | undefined;
  readonly rule: SavedState;
};

export class EarlyStoppingHook implements Hook {
  readonly evalName: string | undefined;
  /** Its options as text, by which a resumed run tells whether they have changed. */
  readonly stoppingRule: string;
  readonly #rule: StoppingRule;
  readonly #timer: SecondOrStepTimer | undefined;
  readonly #finalStep: number | undefined;
  #hasHeard = false;
  #hasStopped = false;
  /** Evaluations that have come since the last decision. */
  #unread: Heard[] = [];

  constructor(
    readonly name: string,
    options: EarlyStoppingSchedule & { readonly finalStep?: number | undefined },
    rule: StoppingRule,
  ) {
    checkAtMostOne(name, options, ['runEverySteps', 'runEverySecs']);
    const { runEverySteps: everySteps, runEverySecs: everySecs } = options;
    this.evalName = options.evalName;
    this.stoppingRule = JSON.stringify(options, Object.keys(options).sort());
    this.#rule = rule;
    this.#timer =
      (everySteps ?? everySecs) === undefined ? undefined : new SecondOrStepTimer({ everySteps, everySecs });
    this.#finalStep = options.finalStep;
  }

  begin(): void {
    this.#hasHeard = this.#hasStopped = false;
    this.#unread = [];
    this.#rule.reset();
    this.#timer?.reset();
  }

  async afterCreateSession(session: Session, coordinator: Coordinator): Promise<void> {
    this.#timer?.useClock(session.clock);
    // A run that had stopped is judged again, by the options that it has now.
    const hadStopped = this.#hasStopped;
    this.#hasStopped = false;
    if (hadStopped) await this.#decide(session, coordinator);
  }

  afterEvaluation(context: RunContext, evaluation: Evaluation): Promise<void> | undefined {
    if (!this.#watches(evaluation)) return undefined;
    const { globalStep, metrics, directions } = evaluation;
    // A poll would find a misspelt metric too, but the next one may be a long way off.
    if (!this.#timer?.shouldTriggerForStep(context.globalStep)) this.#rule.check?.(evaluation);
    this.#hasHeard = true;
    this.#unread.push({ globalStep, metrics, directions });
    return this.#timer ? undefined : this.#decide(context.session, context);
  }

  /** Polls here, behind the evaluator, so that a poll sees the evaluation of its own step. */
  betweenRuns(context: RunContext): Promise<void> | undefined {
    if (!this.#timer?.shouldTriggerForStep(context.globalStep)) return undefined;
    this.#timer.updateLastTriggeredStep(context.globalStep);
    return this.#decide(context.session, context);
  }

  end(): void {
    this.#readEvaluations();
    this.#timer?.reset();
    if (this.#hasHeard || !this.#rule.check) return;
    log.warn(
      `${this.name} heard of no evaluation, so it could not have stopped the run. ` +
        'It belongs in the "train.hooks" of trainAndEvaluate.',
    );
  }

  saveState(): State {
    return {
      evalName: this.evalName,
      hasHeard: this.#hasHeard,
      hasStopped: this.#hasStopped,
      unread: [...this.#unread],
      timer: this.#timer?.saveState(),
      rule: this.#rule.saveState(),
    };
  }

  restoreState(state: State): void {
    if (state.evalName !== this.evalName) return;
    this.#hasHeard = state.hasHeard;
    this.#hasStopped = state.hasStopped;
    this.#unread = [...state.unread];
    this.#rule.restoreState(state.rule);
    if (state.timer) this.#timer?.restoreState(state.timer);
  }

  #watches({ name, names }: Evaluation): boolean {
    const watched = this.evalName ?? names?.[0] ?? name;
    if (names === undefined || names.includes(watched)) return name === watched;
    throw new NotFoundError(
      `${this.name} watches the evaluation "${watched}", but the run has ${listNames(names)}.${didYouMean(watched, names)}`,
    );
  }

  #readEvaluations(): void {
    for (const evaluation of this.#unread.splice(0)) this.#rule.observe(evaluation);
  }

  async #decide(session: Session, coordinator: Coordinator): Promise<void> {
    if (this.#hasStopped) return;
    log.debug(`${this.name}: deciding at step ${session.globalStep}`);
    this.#readEvaluations();
    const reason = await this.#rule.judge(session.globalStep);
    if (reason === undefined) return;
    this.#hasStopped = true;
    if (coordinator.stopRequested) return;
    log.info(`Stopping early at step ${session.globalStep}: ${reason}.`);
    if (this.#finalStep) session.setVariable(GLOBAL_STEP, this.#finalStep);
    coordinator.requestStop(reason);
  }
}
