import { checkExactlyOne, checkOptions, is } from '../runtime/options.js';
import type { SavedState } from '../runtime/saved-state.js';
import type { Coordinator, Hook, RunContext, Session, StopReason } from '../session/hook.js';

/** Give exactly one of the two. */
export interface StopAtStepHookOptions {
  /** How many steps to take from where the session starts. */
  readonly numSteps?: number | undefined;
  /** The global step to stop at. */
  readonly lastStep?: number | undefined;
}

type State = { readonly stoppingRule: string; readonly lastStep: number | undefined };

/** Stops the run at a step. A run that is killed and resumed stops where it first would have. */
export class StopAtStepHook implements Hook {
  readonly name: string = 'StopAtStepHook';
  /** @internal Its options as text, by which a resumed run tells whether they have changed. */
  readonly stoppingRule: string;
  /** @internal */
  protected readonly stopKind: StopReason['kind'] = 'hook';
  readonly #options: StopAtStepHookOptions;
  #lastStep: number | undefined;
  #stepBeforeRun = 0;

  constructor(options: StopAtStepHookOptions) {
    checkOptions('StopAtStepHook', options, { numSteps: is.integer, lastStep: is.integer });
    checkExactlyOne('StopAtStepHook', options, ['numSteps', 'lastStep']);
    this.#options = options;
    this.stoppingRule = JSON.stringify(options);
  }

  begin(): void {
    this.#lastStep = undefined;
  }

  afterCreateSession({ globalStep, restoredFrom }: Session, coordinator: Coordinator): void {
    // A call without this hook may have carried an old target to its own finish.
    if (restoredFrom?.finished) this.#lastStep = undefined;
    this.#lastStep ??= this.#options.lastStep ?? globalStep + this.#options.numSteps!;
    this.#stepBeforeRun = globalStep;
    if (globalStep >= this.#lastStep) this.#stop(coordinator);
  }

  afterRun(context: RunContext): void {
    // As in TensorFlow, only a run that began within one step of the target can be the last.
    const couldBeLast = this.#stepBeforeRun + 1 >= this.#lastStep!;
    this.#stepBeforeRun = context.globalStep;
    if (couldBeLast && context.globalStep >= this.#lastStep!) this.#stop(context);
  }

  /** The call is finished, so the next one counts afresh. */
  end(): void {
    this.#lastStep = undefined;
  }

  saveState(): State {
    return { stoppingRule: this.stoppingRule, lastStep: this.#lastStep };
  }

  restoreState({ stoppingRule, lastStep }: State): void {
    if (stoppingRule === this.stoppingRule) this.#lastStep = lastStep;
  }

  #stop(coordinator: Coordinator): void {
    coordinator.requestStop({ kind: this.stopKind, message: `reached step ${this.#lastStep}` });
  }
}

/** What `steps` and `maxSteps` become. Its own name keeps its saved target apart from those of a user's hooks. */
export class StepLimitHook extends StopAtStepHook {
  override readonly name = 'StepLimitHook';
  /** @internal */
  protected override readonly stopKind = 'maxSteps';

  /** Whether `state` was saved by a hook with the same options. */
  hasRuleOf(state: SavedState): boolean {
    return (state as State | undefined)?.stoppingRule === this.stoppingRule;
  }
}
