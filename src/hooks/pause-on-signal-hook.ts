import { listenForSignals } from '#platform/hooks/resuming/signals';
import { log } from '../runtime/logger.js';
import type { Coordinator, Hook, Session } from '../session/hook.js';

/**
 * Makes SIGINT and SIGTERM pause the run: the step ends, the state is saved, and the call returns with a stop reason of
 * kind `'signal'`, whose message names the signal. A second signal exits at once. In a browser it does nothing.
 */
export class PauseOnSignalHook implements Hook {
  readonly name = 'PauseOnSignalHook';
  #coordinator: Coordinator | undefined;
  #signal: string | undefined;
  #stopListening: (() => void) | undefined;

  begin(): void {
    this.#stopListening = listenForSignals((signal) => {
      log.info(`Got ${signal}: pausing after this step. Send it again to exit at once.`);
      this.#signal = signal;
      this.#passOn();
    });
  }

  afterCreateSession(_session: Session, coordinator: Coordinator): void {
    this.#coordinator = coordinator;
    this.#passOn();
  }

  close(): void {
    this.#stopListening?.();
    this.#coordinator = undefined;
    this.#signal = undefined;
  }

  /** A signal may come while the session is still being restored, before there is anything to pause. */
  #passOn(): void {
    if (this.#signal) this.#coordinator?.requestPause(`interrupted by ${this.#signal}`);
  }
}
