import type { Clock } from './clock.js';

/** What happened between two readings of a {@link RateMeter}. */
interface Lap {
  readonly steps: number;
  readonly secs: number;
  /** NaN or infinite if no time has passed. */
  readonly stepsPerSec: number;
}

/** Measures steps per second. */
export class RateMeter {
  readonly #clock: Clock;
  #step: number;
  #secs: number;

  /** Starts measuring now, at `step`. */
  constructor(clock: Clock, step: number) {
    this.#clock = clock;
    this.#step = step;
    this.#secs = clock.now();
  }

  /** The progress since the start or the last lap. */
  read(step: number): Lap {
    const [steps, secs] = [step - this.#step, this.#clock.now() - this.#secs];
    return { steps, secs, stepsPerSec: steps / secs };
  }

  /** Like `read`, and starts the next lap. */
  lap(step: number): Lap {
    const lap = this.read(step);
    this.#step = step;
    this.#secs += lap.secs;
    return lap;
  }
}
