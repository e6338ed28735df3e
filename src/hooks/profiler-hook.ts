import { files } from '#platform/checkpoint/files';
import { isReplaying } from '#platform/runtime/replaying';
import { resolveOutputPath } from '../checkpoint/output-path.js';
import { tabulateLayers } from '../debug/profile.js';
import { log } from '../runtime/logger.js';
import { checkOptions, is } from '../runtime/options.js';
import type { Coordinator, RunContext, RunTimings, Session } from '../session/hook.js';
import {
  checkSavePeriod,
  PeriodicHook,
  SAVE_PERIOD_RULES,
  type SavePeriod,
  withoutDestination,
} from './reporting/periodic-hook.js';

/** How often to profile a step, and where the traces go. */
export interface ProfilerHookOptions extends SavePeriod {
  /** The folder for the trace files. The default is the model folder, or else the working folder. */
  readonly outputDir?: string | undefined;
}

/** One run in Chrome's trace event format, whose unit is the microsecond. Ops nest under the engine's span. */
function toChromeTrace({ globalStep, spans }: RunTimings): string {
  const originMs = spans.reduce((earliest, { startMs }) => Math.min(earliest, startMs), Infinity);
  const title = { ph: 'M', pid: 0, tid: 0, name: 'process_name', args: { name: `step ${globalStep}` } };
  const events = spans.map(({ kind, name, method, startMs, durationMs, layer, direction, source }) => ({
    ph: 'X',
    pid: 0,
    tid: 0,
    cat: kind,
    name: method ? `${name}.${method}` : name,
    ts: 1000 * (startMs - originMs),
    dur: 1000 * durationMs,
    args: direction && { layer, direction, source: source && `${source.file}:${source.line}` },
  }));
  return JSON.stringify({ traceEvents: [title, ...events] });
}

/**
 * Logs a table of the costliest layers, and writes `timeline-<step>.json` for Perfetto or `chrome://tracing`. The
 * timeline has each hook and each kernel, with the kernel's layer, direction and source line.
 *
 * @example
 * await fit(model, x, y, { epochs: 5, hooks: [new ProfilerHook({ saveSteps: 100, outputDir: 'runs/profile' })] });
 */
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
    const kernels = timings.spans.filter(({ kind }) => kind === 'op');
    // The native engine's kernels cannot be traced back to nodes.
    const table = kernels.some(({ direction }) => direction) ? tabulateLayers(kernels) : [];
    const saved = isReplaying()
      ? `Profiled step ${timings.globalStep}.`
      : `Saved the timeline of step ${timings.globalStep} to ${path}.`;
    log.info([saved, ...table].join('\n  '));
  }
}
