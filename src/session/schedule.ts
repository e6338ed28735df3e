// Says which hooks take part in a run. On a step where no hook with `every` is due, that is one comparison.
import type { Clock } from '../runtime/clock.js';
import type { AttachedHook } from './attached-hook.js';

/** The hooks that have each per-step method. `savers` are those of `betweenRuns` that run last. */
export interface Roster {
  readonly beforeRun: readonly AttachedHook[];
  readonly afterRun: readonly AttachedHook[];
  readonly betweenRuns: readonly AttachedHook[];
  readonly savers: readonly AttachedHook[];
}

export class Schedule {
  readonly #hooks: readonly AttachedHook[];
  readonly #clock: Clock;
  readonly #everyStep: Roster;
  #due: AttachedHook[] = [];
  #nextStep = Number.POSITIVE_INFINITY;
  #nextTime = Number.POSITIVE_INFINITY;

  constructor(hooks: readonly AttachedHook[], clock: Clock) {
    this.#hooks = hooks;
    this.#clock = clock;
    this.#everyStep = rosterOf(hooks.filter(({ hook }) => !hook.every));
  }

  /** Counts from `step`, as a session is created or recovers. */
  start(step: number): void {
    this.#postpone(this.#hooks, step);
  }

  /** The hooks for a run that is expected to complete `step`. */
  before(step: number): Roster {
    const now = this.#nextTime === Number.POSITIVE_INFINITY ? 0 : this.#clock.now();
    if (step < this.#nextStep && now < this.#nextTime) return this.#everyStep;
    this.#due = this.#hooks.filter(({ hook: { every }, dueAt }) => !every || dueAt <= (every.steps ? step : now));
    return rosterOf(this.#due);
  }

  /** The hooks for the rest of that run. It need not have been a training step, so `step` may fall short. */
  after(expected: Roster, step: number): Roster {
    if (expected === this.#everyStep) return expected;
    const reached = this.#due.filter(({ hook, dueAt }) => !hook.every?.steps || dueAt <= step);
    this.#postpone(reached, step);
    return reached.length === this.#due.length ? expected : rosterOf(reached);
  }

  #postpone(hooks: readonly AttachedHook[], step: number): void {
    for (const each of hooks) {
      const { steps, secs } = each.hook.every ?? {};
      if (steps) each.dueAt = (Math.floor(step / steps) + 1) * steps;
      if (secs) each.dueAt = this.#clock.now() + secs;
    }
    this.#nextStep = this.#nextTime = Number.POSITIVE_INFINITY;
    for (const { hook, dueAt } of this.#hooks) {
      if (hook.every?.steps) this.#nextStep = Math.min(this.#nextStep, dueAt);
      if (hook.every?.secs) this.#nextTime = Math.min(this.#nextTime, dueAt);
    }
  }
}

function rosterOf(hooks: readonly AttachedHook[]): Roster {
  return {
    beforeRun: hooks.filter(({ methods }) => methods.beforeRun),
    afterRun: hooks.filter(({ methods }) => methods.afterRun),
    betweenRuns: hooks.filter(({ methods, hook }) => methods.betweenRuns && !hook.runsLast),
    savers: hooks.filter(({ methods, hook }) => methods.betweenRuns && hook.runsLast),
  };
}
