import { log } from '../runtime/logger.js';
import { checkOptions, is } from '../runtime/options.js';
import { GLOBAL_STEP } from '../runtime/variables.js';
import type { Hook, RunContext } from '../session/hook.js';

const POLL_SECS = 0.5;

/** When a worker may start. */
export interface GlobalStepWaiterHookOptions {
  readonly waitUntilStep: number;
}

/** Delays a worker's first step until other workers have advanced the global step to `waitUntilStep`. */
export class GlobalStepWaiterHook implements Hook {
  readonly name = 'GlobalStepWaiterHook';
  readonly #waitUntilStep: number;
  #hasStarted = false;

  constructor(options: GlobalStepWaiterHookOptions) {
    checkOptions('GlobalStepWaiterHook', options, { waitUntilStep: is.required(is.integer) });
    this.#waitUntilStep = options.waitUntilStep;
  }

  begin(): void {
    this.#hasStarted = false;
  }

  beforeRun(context: RunContext): Promise<void> | undefined {
    return this.#hasStarted ? undefined : this.#wait(context);
  }

  async #wait({ session, interruptible }: RunContext): Promise<void> {
    const isEarly = async (): Promise<boolean> =>
      session.stopReason === undefined && (await session.run(GLOBAL_STEP)) < this.#waitUntilStep;
    if (await isEarly()) {
      log.info(`Waiting for global step ${this.#waitUntilStep} before training.`);
      do await interruptible(Promise.resolve(session.clock.sleep(POLL_SECS)));
      while (await isEarly());
    }
    this.#hasStarted = true;
  }
}
