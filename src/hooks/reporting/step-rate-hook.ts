// Measures how fast the global step moves, for the two hooks that report it.
import { InvalidArgumentError } from '../../runtime/errors.js';
import { checkAtMostOne, is, type Rules } from '../../runtime/options.js';
import type { Hook, RunContext, Session } from '../../session/hook.js';
import { SecondOrStepTimer, type TimerState } from '../second-or-step-timer.js';
import { SummaryDestination, type SummaryOptions } from './summary-destination.js';

const DEFAULT_EVERY_N_STEPS = 100;

/** How often a rate is reported: every 100 steps, unless one of these is given. */
export interface RatePeriod {
  readonly everyNSteps?: number | null | undefined;
  readonly everyNSecs?: number | undefined;
}

export const RATE_PERIOD_RULES: Rules<RatePeriod> = {
  // Python's way to choose seconds is to set the steps to None.
  everyNSteps: is.orNull(is.nonNegativeInteger),
  everyNSecs: is.nonNegative,
};

export interface StepRate {
  readonly stepsPerSec: number;
  readonly meanBatchSize: number;
}

export abstract class StepRateHook implements Hook {
  /** @internal */
  protected readonly destination: SummaryDestination;
  readonly #timer: SecondOrStepTimer;
  #stepBeforeRun = 0;
  // Kept apart from the timer, whose period may have begun before a restart.
  #since = { globalStep: 0, secs: 0 };
  #runs = 0;
  #examples = 0;

  constructor(
    readonly name: string,
    options: RatePeriod & SummaryOptions,
  ) {
    const { everyNSteps, everyNSecs } = options;
    this.destination = new SummaryDestination(name, options);
    checkAtMostOne(name, { everyNSteps: everyNSteps ?? undefined, everyNSecs }, ['everyNSteps', 'everyNSecs']);
    if (everyNSteps === null && everyNSecs === undefined) {
      throw new InvalidArgumentError(`${name} needs "everyNSecs" when "everyNSteps" is null.`);
    }
    this.#timer = new SecondOrStepTimer(
      everyNSecs === undefined ? { everySteps: everyNSteps ?? DEFAULT_EVERY_N_STEPS } : { everySecs: everyNSecs },
    );
  }

  /** @internal */
  protected abstract report(context: RunContext, rate: StepRate): void;

  begin(): void {
    this.#timer.reset();
  }

  afterCreateSession(session: Session): void {
    this.destination.open(session);
    this.#timer.useClock(session.clock);
    this.#stepBeforeRun = session.globalStep;
    this.#startMeasuring(session.globalStep, session.clock.now());
  }

  afterRun(context: RunContext): void {
    const { globalStep } = context;
    this.#runs++;
    this.#examples += context.batchSize;
    // As in TensorFlow, a run is due by the step that it began at, however far it then moves the step.
    const isDue = this.#timer.shouldTriggerForStep(Math.min(this.#stepBeforeRun + 1, globalStep));
    this.#stepBeforeRun = globalStep;
    if (!isDue) return;

    const now = context.session.clock.now();
    // The first step compiles, so it only starts the measurement.
    if (this.#timer.updateLastTriggeredStep(globalStep).elapsedSteps !== undefined) {
      const stepsPerSec = (globalStep - this.#since.globalStep) / (now - this.#since.secs);
      this.report(context, { stepsPerSec, meanBatchSize: this.#examples / this.#runs });
    }
    this.#startMeasuring(globalStep, now);
  }

  end(): void {
    this.#timer.reset();
  }

  saveState(): TimerState {
    this.destination.flush();
    return this.#timer.saveState();
  }

  restoreState(state: TimerState): void {
    this.#timer.restoreState(state);
  }

  close(): void {
    this.destination.close();
  }

  #startMeasuring(globalStep: number, secs: number): void {
    this.#since = { globalStep, secs };
    this.#runs = 0;
    this.#examples = 0;
  }
}
