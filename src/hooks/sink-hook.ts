import type { SavedCheckpoint } from '../checkpoint/checkpoint.js';
import { checkOptions, is } from '../runtime/options.js';
import type { Coordinator, Evaluation, Hook, RunContext, Session } from '../session/hook.js';
import { RunSinks, type RunSinksOptions } from '../sinks/run-sinks.js';
import { isSink, type LoggedExport, outcomeOf, type Vitals } from '../sinks/sink.js';
import type { SessionWriter } from '../sinks/writer.js';
import { VitalsMonitor } from './reporting/vitals-monitor.js';

/** Options of {@link SinkHook}. */
export type SinkHookOptions = RunSinksOptions;

/**
 * Opens and closes a run's sinks, and sends them its evaluations, checkpoints, exports, speed and end. Give its
 * `writer` to the session, and list it after the saver. It has no method that runs on each step.
 */
export class SinkHook implements Hook {
  readonly name = 'SinkHook';
  readonly runsLast = true;
  /** @internal For logging unscheduled evaluations, which the hook protocol does not announce. */
  readonly sinks: RunSinks;
  #session: Session | undefined;
  #monitor: VitalsMonitor | undefined;

  readonly #logsEvaluations: boolean;

  /** Without `logsEvaluations`, it leaves them to the process that made them. */
  constructor(options: SinkHookOptions = {}, { logsEvaluations = true } = {}) {
    this.#logsEvaluations = logsEvaluations;
    checkOptions(this.name, options, { modelDir: is.nonEmptyString, sinks: is.listOf(isSink) });
    this.sinks = new RunSinks(options);
  }

  /** Writes to every sink. */
  get writer(): SessionWriter {
    return this.sinks.writer;
  }

  afterCreateSession(session: Session, coordinator: Coordinator): void {
    const { mode, globalStep, modelDir, restoredFrom } = session;
    this.#session = session;
    this.sinks.open({ mode, globalStep, modelDir, restoredFrom: restoredFrom?.path });
    if (mode !== 'train' || this.#monitor) return;
    this.sinks.broadcast((sink) => sink.graph?.(session.describeGraph()));
    if (!this.sinks.someHave('vitals')) return;
    const report = (vitals: Vitals): void => this.sinks.broadcast((sink) => sink.vitals?.(vitals));
    this.#monitor = new VitalsMonitor(session, coordinator, report);
  }

  afterEvaluation(_context: RunContext, evaluation: Evaluation): void {
    if (this.#logsEvaluations) this.sinks.evaluation(evaluation);
  }

  afterExport(_context: RunContext, exported: LoggedExport): void {
    this.sinks.export(exported);
  }

  afterCheckpoint(_context: RunContext, checkpoint: SavedCheckpoint): void {
    this.sinks.broadcast((sink) => sink.checkpoint?.(checkpoint));
  }

  /**
   * Saves no state, but flushes the sinks. A resumed run does not repeat a checkpoint's steps, so their points must be
   * written before the checkpoint is.
   */
  saveState(): undefined {
    this.sinks.flush();
  }

  async close(error?: unknown): Promise<void> {
    const session = this.#session;
    this.#monitor?.stop();
    this.#session = this.#monitor = undefined;
    await this.sinks.close({ ...outcomeOf(error, session?.stopReason), globalStep: session?.globalStep });
  }
}
