import { type Clock, isClock, systemClock } from '../runtime/clock.js';
import { checkExactlyOne, checkOptions, is } from '../runtime/options.js';

/** Give exactly one of the two periods. */
export interface SecondOrStepTimerOptions {
  readonly everySecs?: number | undefined;
  readonly everySteps?: number | undefined;
  readonly clock?: Clock | undefined;
}

/** How far a run has come since a timer last triggered. Both are absent the first time. */
export interface Elapsed {
  readonly elapsedSecs: number | undefined;
  readonly elapsedSteps: number | undefined;
}

/** The part of a timer that belongs in a checkpoint. */
export type TimerState = { readonly lastStep: number | undefined };

/** Triggers at the first step that it is asked about, and then at most once in so many seconds or steps. */
export class SecondOrStepTimer {
  readonly #everySecs: number | undefined;
  readonly #everySteps: number | undefined;
  #clock: Clock;
  #lastStep: number | undefined;
  #lastSecs = 0;

  constructor(options: SecondOrStepTimerOptions) {
    checkOptions('SecondOrStepTimer', options, {
      everySecs: is.nonNegative,
      everySteps: is.nonNegativeInteger,
      clock: isClock,
    });
    checkExactlyOne('SecondOrStepTimer', options, ['everySecs', 'everySteps']);
    this.#everySecs = options.everySecs;
    this.#everySteps = options.everySteps;
    this.#clock = options.clock ?? systemClock;
  }

  /** Tells time by `clock`, and counts seconds from now. A hook passes its session's in `afterCreateSession`. */
  useClock(clock: Clock): void {
    this.#clock = clock;
    this.#lastSecs = clock.now();
  }

  /** Whether a period has passed. It changes nothing, and is never true twice for one step. */
  shouldTriggerForStep(step: number): boolean {
    if (this.#lastStep === undefined) return true;
    if (step === this.#lastStep) return false;
    if (this.#everySteps !== undefined) return step >= this.#lastStep + this.#everySteps;
    return this.#clock.now() >= this.#lastSecs + this.#everySecs!;
  }

  /** Starts the next period. */
  updateLastTriggeredStep(step: number): Elapsed {
    const now = this.#clock.now();
    const elapsed =
      this.#lastStep === undefined
        ? { elapsedSecs: undefined, elapsedSteps: undefined }
        : { elapsedSecs: now - this.#lastSecs, elapsedSteps: step - this.#lastStep };
    this.#lastStep = step;
    this.#lastSecs = now;
    return elapsed;
  }

  lastTriggeredStep(): number | undefined {
    return this.#lastStep;
  }

  reset(): void {
    this.#lastStep = undefined;
  }

  /** Holds no time: the hours for which a run lay stopped are not part of any period. */
  saveState(): TimerState {
    return { lastStep: this.#lastStep };
  }

  restoreState({ lastStep }: TimerState): void {
    this.#lastStep = lastStep;
    this.#lastSecs = this.#clock.now();
  }
}
