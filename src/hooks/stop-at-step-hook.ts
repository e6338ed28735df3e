import * as v from 'valibot';
import { checkExactlyOne, checkOptions, is } from '../runtime/options.js';
import { parseState } from '../runtime/saved-state.js';
import type { Coordinator, Hook, RunContext, Session } from '../session/hook.js';

/** The options of {@link StopAtStepHook}. Give exactly one of them. */
export interface StopAtStepHookOptions {
  /** How many steps to take from where the session starts. */
  readonly numSteps?: number | undefined;
  /** The global step to stop at. */
  readonly lastStep?: number | undefined;
}

/** `stoppingRule` is the options as JSON, since a target that was computed from different options no longer applies. */
const StateSchema = v.object({ stoppingRule: v.string(), lastStep: v.optional(v.number()) });

/**
 * Stops the run at a step. A run that is killed and resumed stops at its original target.
 *
 * @example
 * const session = await MonitoredSession.create({ graph, hooks: [new StopAtStepHook({ lastStep: 1000 })] });
 */
export class StopAtStepHook implements Hook {
  readonly name: string = 'StopAtStepHook';
  readonly settings: StopAtStepHookOptions;
  #lastStep: number | undefined;
  #stepBeforeRun = 0;

  constructor(options: StopAtStepHookOptions) {
    checkOptions('StopAtStepHook', options, { numSteps: is.integer, lastStep: is.integer });
    checkExactlyOne('StopAtStepHook', options, ['numSteps', 'lastStep']);
    this.settings = options;
  }

  begin(): void {
    this.#lastStep = undefined;
  }

  afterCreateSession({ globalStep, restoredFrom }: Session, coordinator: Coordinator): void {
    // A call without this hook may have carried an old target to its own finish.
    if (restoredFrom?.finished) this.#lastStep = undefined;
    this.#lastStep ??= this.settings.lastStep ?? globalStep + this.settings.numSteps!;
    this.#stepBeforeRun = globalStep;
    if (globalStep >= this.#lastStep) coordinator.requestStop(`reached step ${this.#lastStep}`);
  }

  afterRun({ globalStep, requestStop }: RunContext): void {
    // As in TensorFlow, only a run that began within one step of the target can be the last.
    const couldBeLast = this.#stepBeforeRun + 1 >= this.#lastStep!;
    this.#stepBeforeRun = globalStep;
    if (couldBeLast && globalStep >= this.#lastStep!) requestStop(`reached step ${this.#lastStep}`);
  }

  /** The call is finished, so the next one counts afresh. */
  end(): void {
    this.#lastStep = undefined;
  }

  saveState(): v.InferOutput<typeof StateSchema> {
    return { stoppingRule: JSON.stringify(this.settings), lastStep: this.#lastStep };
  }

  restoreState(state: unknown): void {
    const { stoppingRule, lastStep } = parseState(this.name, StateSchema, state);
    if (stoppingRule === JSON.stringify(this.settings)) this.#lastStep = lastStep;
  }
}
