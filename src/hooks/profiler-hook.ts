import { files } from '#platform/checkpoint/files';
import { resolveOutputPath } from '../checkpoint/output-path.js';
import { log } from '../runtime/logger.js';
import { checkOptions, is } from '../runtime/options.js';
import type { Coordinator, RunContext, RunTimings, Session } from '../session/hook.js';
import { PeriodicHook, withoutDestination } from './reporting/periodic-hook.js';
import { checkSavePeriod, SAVE_PERIOD_RULES, type SavePeriod } from './reporting/save-period.js';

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
export class ProfilerHook extends PeriodicHook {
  readonly #outputDir: string | undefined;
  readonly #workingDir = resolveOutputPath('.');

  constructor(options: ProfilerHookOptions) {
    checkOptions('ProfilerHook', options, { ...SAVE_PERIOD_RULES, outputDir: is.nonEmptyString });
    super('ProfilerHook', checkSavePeriod('ProfilerHook', options), withoutDestination(options));
    this.#outputDir = options.outputDir && resolveOutputPath(options.outputDir);
  }

  afterCreateSession(session: Session, coordinator: Coordinator): void {
    this.open(session);
    // The checkpoint was saved between a request and its run.
    if (this.trigger.lastStep === session.globalStep + 1) this.#profileNextRun(session, coordinator);
  }

  /** Asks one run ahead, so that the trace also holds the `beforeRun` of hooks that come earlier in the list. */
  betweenRuns(context: RunContext): void {
    // The first run includes compiling, so it starts the period and is not profiled.
    if (this.trigger.lastStep === undefined) this.trigger.restart(context.globalStep);
    if (this.trigger.fire(context.globalStep + 1)) this.#profileNextRun(context.session, context);
  }

  #profileNextRun({ modelDir }: Session, coordinator: Coordinator): void {
    coordinator.requestTimings((timings) => this.#save(timings, this.#outputDir ?? modelDir ?? this.#workingDir), {
      ops: true,
    });
  }

  async #save(timings: RunTimings, folder: string): Promise<void> {
    const path = files.join(folder, `timeline-${timings.globalStep}.json`);
    await files.write(path, toChromeTrace(timings));
    log.info(`Saved the timeline of step ${timings.globalStep} to ${path}.`);
  }
}
