// The evaluator's role: scores the checkpoints that the chief saves, exports them, and posts the results to the chief.

import type { Checkpoint } from '../../checkpoint/checkpoint.js';
import type { Member, Outcome } from '../../cluster/member.js';
import { NoticeWriter, POLL_SECS, readNotice } from '../../cluster/notice.js';
import { runRecordOf } from '../../run/record.js';
import { systemClock } from '../../runtime/clock.js';
import { FailedPreconditionError } from '../../runtime/errors.js';
import { mapValues, ownValue } from '../../runtime/records.js';
import {
  latestOf,
  listEvaluations,
  NO_EVALUATIONS,
  type SavedEvaluations,
  withEvaluation,
} from '../../session/evaluation-history.js';
import { signatureOf } from '../../session/hook-states.js';
import { sessionStateOf } from '../../session/saved-session.js';
import type { RunSinks } from '../../sinks/run-sinks.js';
import { INTERNALS, type Scores } from '../estimator.js';
import type { Call, CallResult } from '../evaluations/call.js';
import { dataKeyOf, type EvalJob, type ExportersState } from '../evaluations/eval-job.js';
import { DEFAULT_STOP_REASON, type EvaluationListener, type ListenerContext } from '../evaluations/listeners.js';
import { exportersStateOf } from '../evaluations/local-evaluation.js';
import { scheduleStateOf } from '../evaluations/scheduling-hook.js';

/** What an evaluator posts. It is also all that the evaluator needs to resume after a kill. */
export type EvaluatorNotice = SavedEvaluations & {
  readonly exporters: ExportersState;
  /** For each evaluation, identifies the data that its results are from. */
  readonly dataKeys?: Readonly<Record<string, string>> | undefined;
  /** Why a listener wants training to stop, and that listener's signature. */
  readonly stopRequest?: string | undefined;
  readonly stopAsker?: string | undefined;
  /** The step of the final weights, once they have been scored and exported. */
  readonly finalStep?: number | undefined;
};

/** The notice's results, except those that were computed on different data from that of `jobs`. */
export function stillValid(
  { history, directions, dataKeys }: EvaluatorNotice,
  jobs: readonly EvalJob[],
): SavedEvaluations {
  const changed = jobs.filter(({ name, dataKey }) => (ownValue(dataKeys, name) ?? dataKey) !== dataKey);
  return { history: history.filter((past) => !changed.some(({ name }) => name === past.name)), directions };
}

const lastStepOf = (state: SavedEvaluations | undefined): number => state?.history.at(-1)?.globalStep ?? -1;

/**
 * Returns an evaluator's notice, unless a single process has run its own evaluations since, or the notice's checkpoints
 * are gone.
 */
export async function evaluatorsWork(
  modelDir: string,
  checkpoint: Checkpoint | undefined,
): Promise<EvaluatorNotice | undefined> {
  const notice = checkpoint && (await readNotice<EvaluatorNotice>(modelDir, 'evaluator'));
  if (!notice) return undefined;
  const step = lastStepOf(notice);
  if (step < lastStepOf(sessionStateOf(checkpoint).evaluations) || step > checkpoint.globalStep) return undefined;
  return { ...notice, exporters: { ...exportersStateOf(checkpoint), ...notice.exporters } };
}

class Evaluator {
  #results: SavedEvaluations;
  /** The step that each job last scored in this process. */
  readonly #scored = new Map<EvalJob, number>();
  readonly #writer: NoticeWriter<EvaluatorNotice>;
  #exporters: ExportersState;
  #stop: Pick<EvaluatorNotice, 'stopRequest' | 'stopAsker'>;

  constructor(
    private readonly call: Call,
    private readonly sinks: RunSinks,
    start: EvaluatorNotice,
  ) {
    this.#results = stillValid(start, call.jobs);
    this.#exporters = start.exporters;
    this.#stop = { stopRequest: start.stopRequest, stopAsker: start.stopAsker };
    this.#writer = new NoticeWriter(call.estimator.modelDir, 'evaluator', this.#notice());
  }

  get history(): SavedEvaluations['history'] {
    return this.#results.history;
  }

  /** Evaluates until the chief has an outcome. It skips to the newest checkpoint if it lags. */
  async run(chiefsOutcome: () => Outcome | undefined): Promise<Outcome> {
    try {
      for (const job of this.call.jobs) {
        job.begin(this.sinks);
        await job.restoreState(this.#exporters);
        this.#exporters = { ...this.#exporters, ...job.saveState() };
      }
      await this.#writer.post(this.#notice());
      for (;;) {
        // Read the outcome first, so that the checkpoint that is loaded next is the one that it refers to.
        const outcome = chiefsOutcome();
        const checkpoint = await this.call.estimator[INTERNALS].checkpoints.latest();
        if (outcome) {
          if (checkpoint && outcome.stopReason.kind !== 'signal') await this.#finish(checkpoint);
          return outcome;
        }
        if (checkpoint) await this.#scoreIfDue(checkpoint);
        await systemClock.sleep(POLL_SECS);
      }
    } finally {
      await this.#writer.close();
    }
  }

  async #scoreIfDue(checkpoint: Checkpoint): Promise<void> {
    const dueSteps = scheduleStateOf(checkpoint)?.dueSteps;
    for (const job of this.call.jobs) {
      if ((ownValue(dueSteps, job.name) ?? -1) <= (latestOf(this.history, job.name)?.globalStep ?? -1)) continue;
      await this.#score(job, checkpoint);
      await this.#export(job, checkpoint, false);
    }
  }

  async #finish(checkpoint: Checkpoint): Promise<void> {
    for (const job of this.call.jobs) {
      if (this.#scored.get(job) !== checkpoint.globalStep) await this.#score(job, checkpoint);
      await this.#export(job, checkpoint, true);
    }
    await this.#writer.post({ ...this.#notice(), finalStep: checkpoint.globalStep, stopRequest: undefined });
  }

  async #score(job: EvalJob, checkpoint: Checkpoint): Promise<void> {
    const { listeners } = this.call;
    for (const listener of listeners) await listener.beforeEvaluation?.(this.#contextFor(listener, job, checkpoint));
    const evaluation = await job.evaluate(checkpoint, this.sinks);
    this.sinks.evaluation(evaluation);
    this.#results = withEvaluation(this.#results, evaluation);
    this.#scored.set(job, checkpoint.globalStep);
    for (const listener of listeners) {
      const metrics = { ...evaluation.metrics } as Scores;
      await listener.afterEvaluation?.(Object.assign(this.#contextFor(listener, job, checkpoint), { metrics }));
    }
  }

  #contextFor(listener: EvaluationListener, { name }: EvalJob, checkpoint: Checkpoint): ListenerContext {
    const requestStop = (reason = DEFAULT_STOP_REASON): void => {
      if (!this.#stop.stopRequest) this.#stop = { stopRequest: reason, stopAsker: signatureOf(listener) };
    };
    const context = {
      estimator: this.call.estimator,
      name,
      globalStep: checkpoint.globalStep,
      checkpoint,
      requestStop,
    };
    // Not enumerable, so that a listener may spread or log its context.
    return Object.defineProperty(context as ListenerContext, 'session', { get: refuseSession });
  }

  /** The result is posted with the exporters' state, so that a kill between the two repeats both. */
  async #export(job: EvalJob, checkpoint: Checkpoint, isTheFinalExport: boolean): Promise<void> {
    const evaluation = latestOf(listEvaluations(this.#results), job.name)!;
    await job.export({ checkpoint, evaluation, isTheFinalExport }, (exported) => this.sinks.export(exported));
    this.#exporters = { ...this.#exporters, ...job.saveState() };
    await this.#writer.post(this.#notice());
  }

  #notice(): EvaluatorNotice {
    const dataKeys = Object.fromEntries(this.call.jobs.map(({ name, dataKey }) => [name, dataKey]));
    return { ...this.#results, exporters: this.#exporters, dataKeys, ...this.#stop };
  }
}

function refuseSession(): never {
  throw new FailedPreconditionError('A listener on an evaluator has no training session. Use its "checkpoint".');
}

/** Resumes from an earlier evaluator, or else from a run that evaluated in its own process. */
async function startOf({ estimator }: Call): Promise<EvaluatorNotice> {
  const checkpoint = await estimator[INTERNALS].checkpoints.latest();
  if (!checkpoint) return { ...NO_EVALUATIONS, exporters: {} };
  return (
    (await evaluatorsWork(estimator.modelDir, checkpoint)) ?? {
      ...(sessionStateOf(checkpoint).evaluations ?? NO_EVALUATIONS),
      exporters: exportersStateOf(checkpoint) ?? {},
      dataKeys: mapValues(runRecordOf(checkpoint)?.identity.evaluations ?? {}, dataKeyOf),
    }
  );
}

/** Evaluates until the chief is done. `known` is the chief's outcome if it has already finished. */
export async function runEvaluator(call: Call, member: Member, known: Outcome | undefined): Promise<CallResult> {
  for (const job of call.jobs) await job.openData();
  const start = await startOf(call);
  return call.estimator[INTERNALS].inference.withSinks(Math.max(lastStepOf(start), 0), async (getSinks) => {
    const evaluator = new Evaluator(call, getSinks(), start);
    const { globalStep, stopReason } = await evaluator.run(() => known ?? member.chiefsOutcome());
    return { globalStep, stopReason, history: evaluator.history };
  });
}
