// How a run is ending: by a stop, which finishes it, or by a pause, which leaves it to be resumed.
import { OutOfRangeError } from '../runtime/errors.js';
import type { StopReason } from './hook.js';

/** A batch that is only a moment away is worth waiting for, since the step that it belongs to has begun. */
const GRACE_BEFORE_PAUSING_MS = 100;

/** Ends a wait when the run pauses. A loop that stops at the end of its input stops at this too. */
export class PausedWhileWaiting extends OutOfRangeError {}

export interface Stop {
  readonly reason: StopReason;
  /** The signatures of the hooks and callbacks that asked for it. */
  readonly by: readonly string[];
  /**
   * The reason that the first of those gave. It differs from `reason` if the run reached its limit at the same step.
   */
  readonly request?: string | undefined;
}

export class Ending {
  #stop: Stop | undefined;
  /** A stop that a recovery undid, and the step at which to apply it again. */
  #postponed: { readonly stop: Stop; readonly step: number } | undefined;
  #pause: StopReason | undefined;
  #isPauseDue = false;
  #hasEndedWait = false;
  #isFinished = false;
  readonly #waits = new Set<() => void>();

  get stop(): Stop | undefined {
    return this.#stop;
  }

  /** A run that is stopping anyway is allowed to finish. */
  get pausing(): boolean {
    return this.#isPauseDue && !this.#stop;
  }

  /** True if a pause has ended a hook's wait, and has not taken effect yet. */
  get isPauseOverdue(): boolean {
    return this.#hasEndedWait && !this.#isPauseDue;
  }

  /** True from when the hooks get `end`. */
  get isFinished(): boolean {
    return this.#isFinished;
  }

  get reason(): StopReason | undefined {
    return this.#stop?.reason ?? (this.#isPauseDue ? this.#pause : undefined);
  }

  /** The first reason is kept, and every requester is recorded. */
  requestStop({ reason, by, request = by.length > 0 ? reason.message : undefined }: Stop): void {
    const known = this.#stop ?? { reason, by: [] };
    this.#stop = { reason: known.reason, by: [...new Set([...known.by, ...by])], request: known.request ?? request };
  }

  /** For a recovery, which goes back to before the stop. A hook may not ask twice, so its request is kept for `step`. */
  postponeStop(step: number): void {
    if (this.#stop?.reason.kind === 'hook') this.#postponed = { stop: this.#stop, step };
    this.#stop = undefined;
  }

  /** Applies the postponed stop, if `step` is the one that it was requested in. */
  reach(step: number): void {
    if (this.#postponed && step >= this.#postponed.step) this.requestStop(this.#postponed.stop);
  }

  /** A signal replaces a hook's own request, so that the call does not return as if nothing had been sent. */
  requestPause(reason: StopReason): void {
    if (!this.#pause || (reason.signal && !this.#pause.signal)) this.#pause = reason;
    for (const startGrace of this.#waits) startGrace();
  }

  /** A pause may be requested at any moment, but takes effect only here, just before the saver's turn. */
  admitPause(): void {
    this.#isPauseDue = this.#pause !== undefined;
  }

  /** Returns false, and changes nothing, if the run is pausing. */
  finish(): boolean {
    this.#isFinished = !this.pausing;
    return this.#isFinished;
  }

  /** Settles as `promise` does, or rejects with {@link PausedWhileWaiting} soon after a pause is requested. */
  interruptible<Result>(promise: PromiseLike<Result>): Promise<Result> {
    return new Promise((resolve, reject) => {
      let timer: ReturnType<typeof setTimeout> | undefined;
      const settle = <Outcome>(finish: (outcome: Outcome) => void, outcome: Outcome): void => {
        clearTimeout(timer);
        this.#waits.delete(startGrace);
        finish(outcome);
      };
      const startGrace = (): void => {
        if (this.#stop) return;
        const giveUp = (): void => {
          this.#hasEndedWait = true;
          settle(reject, new PausedWhileWaiting(`The run is pausing: ${this.#pause!.message}.`));
        };
        timer ??= setTimeout(giveUp, GRACE_BEFORE_PAUSING_MS);
      };
      this.#waits.add(startGrace);
      if (this.#pause) startGrace();
      promise.then(
        (result) => settle(resolve, result),
        (error) => settle(reject, error),
      );
    });
  }
}
