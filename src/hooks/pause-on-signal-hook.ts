import { listenForSignals } from '#platform/hooks/signals';
import { systemClock } from '../runtime/clock.js';
import { InterruptedError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import type { Coordinator, Hook, Session } from '../session/hook.js';

/** Longer than it takes a run that is waiting for its input to begin to pause. */
const TIME_TO_BEGIN_PAUSING_SECS = 1;

/** One run, from `begin` to `close`. */
class Listener {
  signal: string | undefined;
  run: { readonly session: Session; readonly coordinator: Coordinator } | undefined;
  /** Resolves once its run has saved and closed. */
  readonly closed: Promise<void>;
  readonly markClosed: () => void;
  /** The step of each run that was open when this one began. */
  readonly stepsOfOlder = new Map([...open].map((other) => [other, other.run?.session.globalStep]));

  constructor() {
    let markClosed!: () => void;
    this.closed = new Promise((resolve) => {
      markClosed = resolve;
    });
    this.markClosed = markClosed;
  }
}

const open = new Set<Listener>();

/**
 * A signal that came too late to pause its run. It pauses the next run, so that a script does not carry on regardless.
 */
let unheededSignal: string | undefined;

/**
 * Makes SIGINT and SIGTERM pause the run: the step ends, the state is saved, and the call rejects with an
 * `InterruptedError`. A second signal exits at once. In a browser it does nothing.
 */
export class PauseOnSignalHook implements Hook {
  readonly name = 'PauseOnSignalHook';
  readonly runsLast = true;
  #listener!: Listener;
  #stopListening: (() => void) | undefined;
  #hasBegun = false;

  /** @internal Listed first, this starts listening while the other hooks begin, which may take long. */
  readonly opener: Hook = {
    name: this.name,
    begin: () => this.#listen(),
    close: (error) => (this.#hasBegun ? undefined : this.close(error)),
  };

  begin(): void {
    this.#hasBegun = true;
    if (!this.#stopListening) this.#listen();
  }

  #listen(): void {
    const listener = new Listener();
    this.#listener = listener;
    open.add(listener);
    [listener.signal, unheededSignal] = [unheededSignal, undefined];
    this.#stopListening = listenForSignals((signal) => {
      log.info(`Got ${signal}: pausing after this step. Send it again to exit at once.`);
      listener.signal = signal;
      passOn(listener);
    });
  }

  afterCreateSession(session: Session, coordinator: Coordinator): void {
    this.#listener.run = { session, coordinator };
    passOn(this.#listener);
  }

  async close(error?: unknown): Promise<void> {
    const listener = this.#listener;
    const session = listener.run?.session;
    // In a cluster, the signal may have gone to another process.
    const signal = session?.stopReason?.signal;
    open.delete(listener);
    listener.markClosed();
    try {
      if (error !== undefined) return;
      if (!signal) {
        unheededSignal ??= listener.signal;
        return;
      }
      // The error may end the process, so every other run must have saved first.
      await Promise.all([...open].filter((other) => other.signal).map((other) => untilClosed(other, listener)));
      unheededSignal = undefined;
      throw new InterruptedError(signal, session.globalStep);
    } finally {
      this.#stopListening?.();
      this.#stopListening = undefined;
      this.#hasBegun = false;
    }
  }
}

/** A signal may come while the session is still being restored, before there is anything to pause. */
function passOn({ signal, run }: Listener): void {
  if (signal) run?.coordinator.requestPause(`interrupted by ${signal}`, { signal });
}

/** A run whose hook started the run `own` cannot close before it. Such a run has taken no step since `own` began. */
async function untilClosed(other: Listener, own: Listener): Promise<void> {
  const mayEnclose = (): boolean =>
    own.stepsOfOlder.has(other) &&
    own.stepsOfOlder.get(other) === other.run?.session.globalStep &&
    !other.run?.coordinator.pausing;
  if (mayEnclose()) await Promise.race([other.closed, systemClock.sleep(TIME_TO_BEGIN_PAUSING_SECS)]);
  if (!mayEnclose()) await other.closed;
}
