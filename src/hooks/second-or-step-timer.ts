import { type Clock, isClock } from '../runtime/clock.js';
import { checkExactlyOne, checkOptions, is } from '../runtime/options.js';
import { parseState } from '../runtime/saved-state.js';
import { Trigger } from '../runtime/trigger.js';
import { TRIGGER_STATE, type TriggerState } from './reporting/periodic-hook.js';

/** The options of {@link SecondOrStepTimer}. Give exactly one of the two periods. */
export interface SecondOrStepTimerOptions {
  readonly everySecs?: number | undefined;
  readonly everySteps?: number | undefined;
  readonly clock?: Clock | undefined;
}

/** The time and the steps since a timer last triggered. Both are absent the first time. */
export interface Elapsed {
  readonly elapsedSecs: number | undefined;
  readonly elapsedSteps: number | undefined;
}

/** The part of a timer that belongs in a checkpoint. */
export type TimerState = TriggerState;

/** Triggers at the first step that it is asked about, and then at most once per period of seconds or steps. */
export class SecondOrStepTimer {
  readonly #trigger: Trigger;

  constructor(options: SecondOrStepTimerOptions) {
    checkOptions('SecondOrStepTimer', options, {
      everySecs: is.nonNegative,
      everySteps: is.nonNegativeInteger,
      clock: isClock,
    });
    checkExactlyOne('SecondOrStepTimer', options, ['everySecs', 'everySteps']);
    this.#trigger = new Trigger({ steps: options.everySteps, secs: options.everySecs });
    this.#trigger.restart(undefined, options.clock);
  }

  /** Uses `clock`, and counts seconds from now. A hook passes its session's clock in `afterCreateSession`. */
  useClock(clock: Clock): void {
    this.#trigger.restart(this.#trigger.lastStep, clock);
  }

  /** Whether a period has passed. It changes nothing, and is never true twice for one step. */
  shouldTriggerForStep(step: number): boolean {
    return this.#trigger.isDue(step);
  }

  /** Starts the next period. */
  updateLastTriggeredStep(step: number): Elapsed {
    const { lastStep, lastSecs } = this.#trigger;
    this.#trigger.restart(step);
    if (lastStep === undefined) return { elapsedSecs: undefined, elapsedSteps: undefined };
    return { elapsedSecs: this.#trigger.lastSecs - lastSecs, elapsedSteps: step - lastStep };
  }

  lastTriggeredStep(): number | undefined {
    return this.#trigger.lastStep;
  }

  reset(): void {
    this.#trigger.restart(undefined);
  }

  /** The state holds no time, so the hours for which a run was stopped are not part of a period. */
  saveState(): TimerState {
    return { lastStep: this.#trigger.lastStep };
  }

  restoreState(state: TimerState): void {
    this.#trigger.restart(parseState('SecondOrStepTimer', TRIGGER_STATE, state).lastStep);
  }
}
