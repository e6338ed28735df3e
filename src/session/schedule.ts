// Says which hooks take part in a run. On a step where no hook with `every` is due, that is one comparison.
import type { Clock } from '../runtime/clock.js';
import { Trigger } from '../runtime/trigger.js';
import type { Hook } from './hook.js';
import type { AttachedHook } from './hook-list.js';

/** The hooks that have each per-step method. `savers` are those of `betweenRuns` that run last. */
interface Roster {
  readonly beforeRun: readonly AttachedHook[];
  readonly afterRun: readonly AttachedHook[];
  readonly betweenRuns: readonly AttachedHook[];
  readonly savers: readonly AttachedHook[];
}

const isIdle = (hook: Hook): boolean | undefined => hook.isIdle;

export class HookSchedule {
  readonly #hooks: readonly AttachedHook[];
  readonly #triggers = new Map<AttachedHook, Trigger>();
  readonly #clock: Clock;
  readonly #everyStep: Roster;
  /** The hooks that can be idle, and the usual roster for when they all are. */
  readonly #idlers: readonly Hook[];
  readonly #whileIdle: Roster;
  #due: AttachedHook[] = [];
  #nextStep = Number.POSITIVE_INFINITY;
  #nextSecs = Number.POSITIVE_INFINITY;

  constructor(hooks: readonly AttachedHook[], clock: Clock) {
    this.#hooks = hooks;
    this.#clock = clock;
    for (const each of hooks) if (each.hook.every) this.#triggers.set(each, new Trigger(each.hook.every, 'multiples'));
    this.#everyStep = rosterOf(hooks.filter((each) => !this.#triggers.has(each)));
    this.#idlers = hooks.map(({ hook }) => hook).filter((hook) => isIdle(hook) !== undefined);
    const { beforeRun, afterRun } = rosterOf(
      hooks.filter((each) => !this.#triggers.has(each) && !this.#idlers.includes(each.hook)),
    );
    this.#whileIdle = { ...this.#everyStep, beforeRun, afterRun };
  }

  /** Counts from `step`, when a session is created or recovers. */
  start(step: number): void {
    this.#restart(this.#hooks, step);
  }

  /** The hooks for a run that is expected to complete `step`. */
  before(step: number): Roster {
    const now = this.#nextSecs === Number.POSITIVE_INFINITY ? 0 : this.#clock.now();
    if (step < this.#nextStep && now < this.#nextSecs)
      return this.#idlers.every(isIdle) ? this.#whileIdle : this.#everyStep;
    this.#due = this.#hooks.filter((each) => this.#triggers.get(each)?.isDue(step) ?? true);
    return rosterOf(this.#due);
  }

  /** The hooks for the rest of that run. It need not have been a training step, so `step` may fall short. */
  after(expected: Roster, step: number): Roster {
    if (expected === this.#whileIdle || expected === this.#everyStep) return expected;
    const reached = this.#due.filter((each) => !each.hook.every?.steps || this.#triggers.get(each)!.isDue(step));
    this.#restart(reached, step);
    return reached.length === this.#due.length ? expected : rosterOf(reached);
  }

  #restart(hooks: readonly AttachedHook[], step: number): void {
    for (const each of hooks) this.#triggers.get(each)?.restart(step, this.#clock);
    const triggers = [...this.#triggers.values()];
    this.#nextStep = Math.min(...triggers.map(({ nextStep }) => nextStep));
    this.#nextSecs = Math.min(...triggers.map(({ nextSecs }) => nextSecs));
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
