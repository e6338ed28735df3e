import type { StopReason } from './hook.js';

/** How a run is ending: by a stop, which finishes it, or by a pause, which leaves it to be run again. */
export class Ending {
  stop: StopReason | undefined;
  /** True from when hooks get `end`. */
  finished = false;
  #pause: StopReason | undefined;
  #pauseIsDue = false;

  requestPause(message: string): void {
    this.#pause ??= { kind: 'signal', message };
  }

  /** A pause may be asked for at any moment, but takes effect only here, just before the saver's turn. */
  admitPause(): void {
    this.#pauseIsDue = this.#pause !== undefined;
  }

  /** A run that is stopping anyway is allowed to finish. */
  get pausing(): boolean {
    return this.#pauseIsDue && !this.stop;
  }

  get reason(): StopReason | undefined {
    return this.stop ?? (this.#pauseIsDue ? this.#pause : undefined);
  }
}
