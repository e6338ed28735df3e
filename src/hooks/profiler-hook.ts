import { files } from '#platform/checkpoint/files';
import { resolveOutputPath } from '../checkpoint/output-path.js';
import { log } from '../runtime/logger.js';
import { checkOptions, is } from '../runtime/options.js';
import type { Coordinator, Hook, RunContext, RunTimings, Session } from '../session/hook.js';
import { SAVE_PERIOD_RULES, type SavePeriod, saveTimer } from './reporting/save-period.js';
import type { SecondOrStepTimer, TimerState } from './second-or-step-timer.js';

/** How often to profile a step, and where the traces go. */
export interface ProfilerHookOptions extends SavePeriod {
  /** The default is the model folder, or else the working folder. */
  readonly outputDir?: string | undefined;
}

/** One run in Chrome's trace event format, whose unit is the microsecond. Ops nest under the engine's span. */
function toChromeTrace({ globalStep, spans }: RunTimings): string {
  const originMs = spans.reduce((earliest, { startMs }) => Math.min(earliest, startMs), Infinity);
  const title = { ph: 'M', pid: 0, tid: 0, name: 'process_name', args: { name: `step ${globalStep}` } };
  const events = spans.map(({ kind, name, method, startMs, durationMs }) => ({
    ph: 'X',
    pid: 0,
    tid: 0,
    cat: kind,
    name: method ? `${name}.${method}` : name,
    ts: 1000 * (startMs - originMs),
    dur: 1000 * durationMs,
  }));
  return JSON.stringify({ traceEvents: [title, ...events] });
}

/** Writes `timeline-<step>.json`, with the time of each op and each hook, for Perfetto or `chrome://tracing`. */
export class ProfilerHook implements Hook {
  readonly name = 'ProfilerHook';
  readonly #outputDir: string | undefined;
  readonly #timer: SecondOrStepTimer;

  constructor(options: ProfilerHookOptions) {
    checkOptions(this.name, options, { ...SAVE_PERIOD_RULES, outputDir: is.nonEmptyString });
    this.#outputDir = options.outputDir && resolveOutputPath(options.outputDir);
    this.#timer = saveTimer(this.name, options);
  }

  begin(): void {
    this.#timer.reset();
  }

  afterCreateSession(session: Session, coordinator: Coordinator): void {
    this.#timer.useClock(session.clock);
    // The checkpoint came between a request and its run.
    if (this.#timer.lastTriggeredStep() === session.globalStep + 1) this.#profileNextRun(session, coordinator);
  }

  /** Asks a run ahead, so that the trace also holds the `beforeRun` of hooks that come earlier in the list. */
  betweenRuns(context: RunContext): void {
    const { globalStep, session } = context;
    // The first run compiles, so it starts the period instead of being profiled.
    if (this.#timer.lastTriggeredStep() === undefined) this.#timer.updateLastTriggeredStep(globalStep);
    if (!this.#timer.shouldTriggerForStep(globalStep + 1)) return;
    this.#timer.updateLastTriggeredStep(globalStep + 1);
    this.#profileNextRun(session, context);
  }

  end(): void {
    this.#timer.reset();
  }

  saveState(): TimerState {
    return this.#timer.saveState();
  }

  restoreState(state: TimerState): void {
    this.#timer.restoreState(state);
  }

  #profileNextRun({ modelDir }: Session, coordinator: Coordinator): void {
    coordinator.requestTimings((timings) => this.#save(timings, this.#outputDir ?? modelDir ?? '.'), { ops: true });
  }

  async #save(timings: RunTimings, folder: string): Promise<void> {
    const path = files.join(folder, `timeline-${timings.globalStep}.json`);
    await files.write(path, toChromeTrace(timings));
    log.info(`Saved the timeline of step ${timings.globalStep} to ${path}.`);
  }
}
