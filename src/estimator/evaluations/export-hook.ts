// Runs the exporters just before the saver, when it is known whether the run stops at this step.
import type { Checkpoint } from '../../checkpoint/checkpoint.js';
import type { Hook, RunContext, Session } from '../../session/hook.js';
import { hookStateOf } from '../../session/run-state.js';
import type { RunSinks } from '../../sinks/run-sinks.js';
import type { EvalJob, ExportersState } from './eval-job.js';
import type { EvaluatorHook } from './evaluator-hook.js';

const NAME = 'ExportHook';

export function exportersStateOf(checkpoint: Checkpoint): ExportersState | undefined {
  return hookStateOf(checkpoint, NAME);
}

export interface ExportHookOptions {
  readonly evaluator: EvaluatorHook;
  readonly jobs: readonly EvalJob[];
  readonly sinks: RunSinks;
  /** Takes the place of the checkpoint's state, when a cluster's evaluator has run the exporters since. */
  readonly inherited: ExportersState | undefined;
}

export class ExportHook implements Hook {
  readonly name = NAME;
  readonly runsLast = true;
  readonly #evaluator: EvaluatorHook;
  readonly #jobs: readonly EvalJob[];
  readonly #sinks: RunSinks;
  /** The step of each job's final export. */
  readonly #finalSteps = new Map<EvalJob, number>();
  #inherited: ExportersState | undefined;
  #restored: ExportersState = {};

  constructor({ evaluator, jobs, sinks, inherited }: ExportHookOptions) {
    this.#evaluator = evaluator;
    this.#jobs = jobs.filter(({ exporters }) => exporters.length > 0);
    this.#sinks = sinks;
    this.#inherited = inherited;
  }

  afterCreateSession(): void {
    if (this.#inherited) this.restoreState(this.#inherited);
    this.#inherited = undefined;
  }

  betweenRuns(context: RunContext): Promise<void> | undefined {
    return this.#evaluator.unexported.size === 0 ? undefined : this.#exportEvaluated(context.stopRequested);
  }

  async end(session: Session): Promise<void> {
    const { unexported } = this.#evaluator;
    for (const job of this.#jobs) {
      if (unexported.has(job) || this.#finalSteps.get(job) === session.globalStep) continue;
      unexported.set(job, await session.snapshot());
    }
    await this.#exportEvaluated(true);
  }

  /** An exporter that this call lacks keeps its best, for a later call that has it again. */
  saveState(): ExportersState {
    return Object.assign({}, this.#restored, ...this.#jobs.map((job) => job.saveState()));
  }

  restoreState(state: ExportersState): void {
    this.#restored = state;
    for (const job of this.#jobs) job.restoreState(state);
  }

  async #exportEvaluated(isTheFinalExport: boolean): Promise<void> {
    const { unexported, history } = this.#evaluator;
    for (const [job, checkpoint] of unexported) {
      unexported.delete(job);
      await job.export({ checkpoint, evaluation: history.latest(job.name)!, isTheFinalExport }, this.#sinks);
      if (isTheFinalExport) this.#finalSteps.set(job, checkpoint.globalStep);
    }
  }
}
