// Measures how fast the global step moves, for the two hooks that report it.
import { InvalidArgumentError } from '../../runtime/errors.js';
import { checkAtMostOne, is, type Rules } from '../../runtime/options.js';
import { RateMeter } from '../../runtime/rate-meter.js';
import type { Period } from '../../runtime/trigger.js';
import type { RunContext, Session } from '../../session/hook.js';
import { PeriodicHook, type SummaryOptions } from './periodic-hook.js';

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

function periodOf(owner: string, { everyNSteps, everyNSecs }: RatePeriod): Period {
  checkAtMostOne(owner, { everyNSteps: everyNSteps ?? undefined, everyNSecs }, ['everyNSteps', 'everyNSecs']);
  if (everyNSecs !== undefined) return { secs: everyNSecs };
  if (everyNSteps === null) throw new InvalidArgumentError(`${owner} needs "everyNSecs" when "everyNSteps" is null.`);
  return { steps: everyNSteps ?? DEFAULT_EVERY_N_STEPS };
}

export abstract class StepRateHook extends PeriodicHook {
  // Separate from the trigger, whose period may have begun before a restart.
  #meter!: RateMeter;
  #stepBeforeRun = 0;
  #runs = 0;
  #examples = 0;

  constructor(name: string, options: RatePeriod & SummaryOptions) {
    super(name, periodOf(name, options), options);
  }

  /** @internal */
  protected abstract report(context: RunContext, rate: StepRate): void;

  afterCreateSession(session: Session): void {
    this.open(session);
    this.#meter = new RateMeter(session.clock, session.globalStep);
    this.#stepBeforeRun = session.globalStep;
    this.#runs = this.#examples = 0;
  }

  afterRun(context: RunContext): void {
    const { globalStep } = context;
    this.#runs++;
    this.#examples += context.batchSize;
    // As in TensorFlow, the step at which a run began decides whether it is due, however far it moves the step.
    const isDue = this.trigger.isDue(Math.min(this.#stepBeforeRun + 1, globalStep));
    this.#stepBeforeRun = globalStep;
    if (!isDue) return;

    const { stepsPerSec } = this.#meter.lap(globalStep);
    // The first step includes compiling, so it only starts the measurement.
    const isFirst = this.trigger.lastStep === undefined;
    this.trigger.restart(globalStep);
    if (!isFirst) this.report(context, { stepsPerSec, meanBatchSize: this.#examples / this.#runs });
    this.#runs = this.#examples = 0;
  }
}
