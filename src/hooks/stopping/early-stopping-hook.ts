// What every kind of early stopping shares: which evaluations count, and when to decide. A StoppingRule decides.
import * as v from 'valibot';
import { NotFoundError } from '../../runtime/errors.js';
import { log } from '../../runtime/logger.js';
import { checkAtMostOne, is, type Rules } from '../../runtime/options.js';
import { parseState } from '../../runtime/saved-state.js';
import { Trigger } from '../../runtime/trigger.js';
import { GLOBAL_STEP } from '../../runtime/variables.js';
import { didYouMean, listNames } from '../../runtime/wording.js';
import type { Coordinator, Evaluation, Hook, RunContext, Session } from '../../session/hook.js';
import { signatureOf } from '../../session/hook-states.js';
import { TRIGGER_STATE } from '../reporting/periodic-hook.js';
import { MetricWatchSchema } from './metric-watch.js';
import type { StoppingRule } from './stopping-rules.js';

/** Which evaluations an early stopper watches, and when it decides: at each of them, unless it is given a period. */
export interface EarlyStoppingSchedule {
  /** The evaluation to watch. The default is the first evaluation spec. */
  readonly evalName?: string | undefined;
  readonly runEverySteps?: number | undefined;
  readonly runEverySecs?: number | undefined;
}

export const SCHEDULE_RULES: Rules<EarlyStoppingSchedule> = {
  evalName: is.nonEmptyString,
  runEverySteps: is.nonNegativeInteger,
  runEverySecs: is.nonNegative,
};

const StateSchema = v.object({
  signature: v.optional(v.string()),
  /** The name of the evaluation that the hook watches, once it has received one. */
  watched: v.optional(v.string()),
  /** Evaluations up to this step belong to a phase that it has stopped already. */
  afterStep: v.optional(v.number(), -1),
  hasStopped: v.boolean(),
  timer: v.optional(TRIGGER_STATE),
  /** 0.1.0 kept the best result here, and under `fit` or in a manually created session it kept no history. */
  rule: v.fallback(v.optional(v.object({ watch: MetricWatchSchema })), undefined),
});

type State = v.InferOutput<typeof StateSchema>;

const FRESH: State = { afterStep: -1, hasStopped: false, rule: undefined };

export class EarlyStoppingHook implements Hook {
  readonly evalName: string | undefined;
  readonly #rule: StoppingRule;
  readonly #polls: Trigger | undefined;
  #state = FRESH;
  #unchecked: Evaluation | undefined;

  constructor(
    readonly name: string,
    readonly settings: EarlyStoppingSchedule & { readonly finalStep?: number | undefined },
    rule: StoppingRule,
  ) {
    checkAtMostOne(name, settings, ['runEverySteps', 'runEverySecs']);
    const { evalName, runEverySteps: steps, runEverySecs: secs } = settings;
    this.evalName = evalName;
    this.#rule = rule;
    this.#polls = (steps ?? secs) === undefined ? undefined : new Trigger({ steps, secs });
  }

  begin(): void {
    this.#state = FRESH;
    this.#unchecked = undefined;
  }

  async afterCreateSession(session: Session, coordinator: Coordinator): Promise<void> {
    const { signature, hasStopped, timer } = this.#state;
    const startsAfresh = hasStopped && session.restoredFrom?.startsPhase;
    this.#polls?.restart(timer?.lastStep, session.clock);
    this.#state = { ...this.#state, hasStopped: false, ...(startsAfresh && { afterStep: session.globalStep }) };
    // A hook that had stopped the run, or that is new or edited, judges the history by the options that it has now.
    const isNew = signature !== signatureOf(this) && this.#watchedIn(session).length > 0;
    if (!startsAfresh && (hasStopped || isNew)) await this.#decide(session, coordinator);
  }

  afterEvaluation(context: RunContext, evaluation: Evaluation): Promise<void> | undefined {
    const { name, names } = evaluation;
    const watched = this.evalName ?? names?.[0] ?? name;
    if (names && !names.includes(watched)) {
      throw new NotFoundError(
        `${this.name} watches the evaluation "${watched}", but the run has ${listNames(names)}.${didYouMean(watched, names)}`,
      );
    }
    if (name !== watched) return undefined;
    // A poll would find a misspelt metric too, but the next one may be a long way off.
    if (this.#polls?.isDue(context.globalStep)) this.#unchecked = evaluation;
    else this.#rule.check?.(evaluation);
    this.#state = { ...this.#state, watched };
    return this.#polls ? undefined : this.#decide(context.session, context);
  }

  /** Polls here, after the evaluator, so that a poll sees the evaluation of its own step. */
  betweenRuns(context: RunContext): Promise<void> | undefined {
    return this.#polls?.fire(context.globalStep) ? this.#decide(context.session, context) : undefined;
  }

  end(session: Session): void {
    if (this.#watchedIn(session).length > 0 || !this.#rule.check) return;
    log.warn(
      `${this.name} received no evaluation, so it could not have stopped the run. ` +
        'It belongs in the "train.hooks" of trainAndEvaluate.',
    );
  }

  saveState(): State {
    // The keys have a fixed order, so that a resumed run writes the same file as an unbroken one.
    const { watched, afterStep, hasStopped, rule } = this.#state;
    const timer = this.#polls && { lastStep: this.#polls.lastStep };
    return { signature: signatureOf(this), watched, afterStep, hasStopped, timer, rule };
  }

  restoreState(state: unknown): void {
    this.#state = parseState(this.name, StateSchema, state);
  }

  #watchedIn({ evaluations }: Session): Evaluation[] {
    const { watched, afterStep, rule } = this.#state;
    const name = this.evalName ?? watched ?? evaluations[0]?.name ?? '';
    const history = evaluations.filter((each) => each.name === name);
    const { metric = '', direction, best } = rule?.watch ?? {};
    if (best && direction && best.globalStep < (history[0]?.globalStep ?? Number.POSITIVE_INFINITY)) {
      const [metrics, directions] = [{ [metric]: best.value }, { [metric]: direction }];
      history.unshift({ name, globalStep: best.globalStep, metrics, directions });
    }
    return history.filter(({ globalStep }) => globalStep > afterStep);
  }

  async #decide(session: Session, coordinator: Coordinator): Promise<void> {
    if (this.#state.hasStopped) return;
    log.debug(`${this.name}: deciding at step ${session.globalStep}`);
    if (this.#unchecked) this.#rule.check?.(this.#unchecked);
    const reason = await this.#rule.judge(this.#watchedIn(session), session.globalStep);
    if (reason === undefined) return;
    this.#state = { ...this.#state, hasStopped: true };
    if (!coordinator.stopRequested) {
      log.info(`Stopping early at step ${session.globalStep}: ${reason}.`);
      if (this.settings.finalStep) session.setVariable(GLOBAL_STEP, this.settings.finalStep);
    }
    coordinator.requestStop(reason);
  }
}
