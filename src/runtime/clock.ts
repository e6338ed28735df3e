import { type Rule, rule } from './options.js';

/** The source of time for a run. Tests pass their own clock, so that they never sleep. */
export interface Clock {
  /** Seconds since the Unix epoch. */
  now(): number;
  /** Waits for `secs` seconds. If a clock lacks this method, the run waits in real time. */
  sleep?(secs: number): void | Promise<void>;
}

/** Real time, which does not jump when the system's clock is set. */
export const systemClock: Required<Clock> = {
  now: () => (performance.timeOrigin + performance.now()) / 1000,
  sleep: (secs) => new Promise((resolve) => setTimeout(resolve, secs * 1000)),
};

export const isClock: Rule = rule(
  'an object whose now() gives seconds',
  (value) => typeof (value as Partial<Clock> | null)?.now === 'function',
);

/** Fills in what a user's clock leaves out. */
export function completeClock(clock: Clock = systemClock): Required<Clock> {
  return { now: () => clock.now(), sleep: (secs) => (clock.sleep ? clock.sleep(secs) : systemClock.sleep(secs)) };
}
