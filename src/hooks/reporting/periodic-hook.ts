// The base of the hooks that report on the first run and then periodically: their trigger, and where they write.
import * as v from 'valibot';
import { isQuiet, isReplaying } from '#platform/runtime/replaying';
import { checkAtMostOne, checkExactlyOne, is, type Rules, rule } from '../../runtime/options.js';
import { parseState } from '../../runtime/saved-state.js';
import { type Period, Trigger } from '../../runtime/trigger.js';
import type { Hook, Session } from '../../session/hook.js';
import { TensorBoardSink } from '../../sinks/tensorboard/tensorboard-sink.js';
import type { Writer } from '../../sinks/writer.js';

/** How often something is saved. Give exactly one. */
export interface SavePeriod {
  readonly saveSteps?: number | undefined;
  readonly saveSecs?: number | undefined;
}

export const SAVE_PERIOD_RULES: Rules<SavePeriod> = { saveSteps: is.nonNegativeInteger, saveSecs: is.nonNegative };

export function checkSavePeriod(owner: string, period: SavePeriod): Period {
  checkExactlyOne(owner, period, ['saveSteps', 'saveSecs']);
  return { steps: period.saveSteps, secs: period.saveSecs };
}

/** Where a hook writes its summaries, if not to the run's sinks. Give at most one. */
export interface SummaryOptions {
  /** A folder for TensorBoard's event files. */
  readonly outputDir?: string | undefined;
  /** A writer to use instead. The caller closes it. */
  readonly summaryWriter?: Writer | undefined;
}

export const SUMMARY_RULES: Rules<SummaryOptions> = {
  outputDir: is.nonEmptyString,
  summaryWriter: rule('a writer, with scalars(step, values)', (value) =>
    is.function.accepts((value as Partial<Writer> | null)?.scalars),
  ),
};

/** A trigger in a checkpoint. It holds no time, so the hours for which a run was stopped are not part of a period. */
export const TRIGGER_STATE = v.object({ lastStep: v.optional(v.number()) });
export type TriggerState = v.InferOutput<typeof TRIGGER_STATE>;

/** A hook's options without its destination, which may move between a run and its resume. */
export function withoutDestination({ outputDir: _path, summaryWriter: _writer, ...rest }: SummaryOptions): object {
  return rest;
}

export abstract class PeriodicHook implements Hook {
  readonly settings: object;
  /** @internal */
  protected readonly trigger: Trigger;
  readonly #summaryWriter: Writer | undefined;
  readonly #eventFiles: TensorBoardSink | undefined;

  constructor(
    readonly name: string,
    period: Period,
    options: SummaryOptions,
  ) {
    checkAtMostOne(name, options, ['outputDir', 'summaryWriter']);
    const { outputDir: logDir, summaryWriter } = options;
    this.settings = withoutDestination(options);
    this.trigger = new Trigger(period);
    this.#eventFiles = logDir === undefined ? undefined : new TensorBoardSink({ logDir });
    this.#summaryWriter = summaryWriter;
  }

  /** @internal The destination that the options name, if any. In a replay, only the replay's own hooks have one. */
  protected get ownWriter(): Writer | undefined {
    if (!isReplaying()) return this.#summaryWriter ?? this.#eventFiles;
    return isQuiet() ? undefined : this.#summaryWriter;
  }

  begin(): void {
    this.trigger.restart(undefined);
  }

  /** @internal For `afterCreateSession`. */
  protected open({ mode, globalStep, clock, isReplay }: Session): void {
    this.trigger.restart(this.trigger.lastStep, clock);
    if (!isReplay) this.#eventFiles?.open({ mode, globalStep });
  }

  end(): void {
    this.trigger.restart(undefined);
  }

  saveState(): TriggerState {
    // A resumed run does not repeat the steps that a checkpoint holds, so their points must be on disk.
    this.#eventFiles?.flush();
    return { lastStep: this.trigger.lastStep };
  }

  restoreState(state: unknown): void {
    this.trigger.restart(parseState(this.name, TRIGGER_STATE, state).lastStep);
  }

  close(): void {
    this.#eventFiles?.close();
  }
}
