// Keeps a job's MLflow run consistent with its history, by moving to a successor run when it holds superseded points.
import { hasFiles } from '#platform/sinks/log-files';
import { messageOf } from '../../runtime/errors.js';
import { log } from '../../runtime/logger.js';
import { RefusedError } from '../outbox.js';
import { runIdOf } from '../run-id.js';
import type { RunStart } from '../sink.js';
import { findRun, type MlflowRunChoice, TAGS } from './find-run.js';
import { Replay } from './replay.js';
import { type Point, type ServerLink, ServerRun } from './server-run.js';
import { fillSuccessor, type HistorySource, openSuccessor } from './successor.js';

/** The job, as far as its connection needs to know it. */
export interface Job {
  readonly start: RunStart & { readonly id: string };
  readonly params: ReadonlyMap<string, string>;
  /** Called when the job has moved to another run. */
  onMove(): void;
}

export class Connection {
  /** The run that the job logs to now. */
  run: ServerRun;
  /** The id of the run that this process must end, if it only evaluates and had to create one. */
  readonly #createdId: string | undefined;
  readonly #job: Job;
  readonly #choice: MlflowRunChoice;
  #replay: Replay;
  /** The earliest step that training has returned to since `#replay` was made. */
  #rewoundTo: number | undefined;

  private constructor(job: Job, choice: MlflowRunChoice, { run, isNew }: { run: ServerRun; isNew: boolean }) {
    this.run = run;
    this.#createdId = isNew ? run.id : undefined;
    this.#job = job;
    this.#choice = choice;
    this.#replay = this.#replayFrom(job.start.mode === 'train' ? job.start.globalStep : Number.POSITIVE_INFINITY);
  }

  static async open(link: ServerLink, choice: MlflowRunChoice, job: Job, signal: AbortSignal): Promise<Connection> {
    const { run, isNew } = await findRun(link, choice, job.start.id, signal);
    if (!isNew && job.start.mode === 'train') {
      await run.setStatus('RUNNING', signal);
      await finishInterruptedCopy(run, job, signal);
    }
    return new Connection(job, choice, { run, isNew });
  }

  /** False for a run that another process, such as the trainer beside an evaluator, will end. */
  get decidesStatus(): boolean {
    return this.#job.start.mode === 'train' || this.run.id === this.#createdId;
  }

  rewind(globalStep: number): void {
    this.#rewoundTo = Math.min(this.#rewoundTo ?? globalStep, globalStep);
  }

  /** Returns how many points the server refused. */
  async send(batch: readonly Point[], signal: AbortSignal): Promise<number> {
    await this.#catchUp(signal);
    let missing = await this.#replay.missingAmong(batch, signal);
    if (this.#replay.differs) {
      await this.#supersede(signal);
      missing = await this.#replay.missingAmong(batch, signal);
    }
    return this.run.logPoints(missing, signal);
  }

  /** Training has finished at `globalStep`, so no later point of an earlier attempt will be repeated. */
  async finishAt(globalStep: number, signal: AbortSignal): Promise<void> {
    if (this.#job.start.mode !== 'train') return;
    await this.#catchUp(signal);
    this.#replay.finishAt(globalStep);
    if (this.#replay.differs) await this.#supersede(signal);
  }

  async #catchUp(signal: AbortSignal): Promise<void> {
    if (this.#replay.differs) await this.#supersede(signal);
    const step = this.#rewoundTo;
    if (step !== undefined) {
      await this.run.reload(signal);
      this.#replay = this.#replayFrom(step);
      if (this.#rewoundTo === step) this.#rewoundTo = undefined;
    } else if (this.#job.start.mode !== 'train') {
      // The trainer may have superseded the run meanwhile, or have started afresh under a new id.
      const { modelDir, id } = this.#job.start;
      const jobId = modelDir !== undefined && hasFiles ? runIdOf(modelDir) : id;
      const { run } = await findRun(this.run.link, this.#choice, jobId, signal);
      await (run.id === this.run.id ? this.run.reload(signal) : this.#moveTo(run));
      this.#replay = new Replay(this.run, Number.POSITIVE_INFINITY);
    }
  }

  async #supersede(signal: AbortSignal): Promise<void> {
    const replay = this.#replay;
    const { start, params } = this.#job;
    const problem = `MLflow's run ${replay.run.id} holds values past step ${replay.fromStep} that training has not repeated`;
    try {
      const successor = await openSuccessor(replay, start.id, signal);
      if (this.run.id !== successor.id) this.#moveTo(successor);
      await fillSuccessor(this.run, { replay, modelDir: start.modelDir, upToStep: replay.fromStep, params }, signal);
      log.info(`${problem}. It is now tagged as superseded, and the job goes on in run ${successor.id}.`);
    } catch (error) {
      if (!(error instanceof RefusedError)) throw error;
      log.warn(`${problem}, and it could not be replaced: ${messageOf(error)}`);
    }
    await this.run.reload(signal);
    this.#replay = new Replay(this.run, Number.POSITIVE_INFINITY);
  }

  /** A run that the user named may also hold other programs' metrics. */
  #replayFrom(step: number): Replay {
    return new Replay(this.run, step, { isShared: this.#choice.runId !== undefined });
  }

  #moveTo(run: ServerRun): void {
    this.run = run;
    this.#job.onMove();
  }
}

/** The job that made this run may have ended before it had copied the whole history. */
async function finishInterruptedCopy(run: ServerRun, { start, params }: Job, signal: AbortSignal): Promise<void> {
  const [oldId, fromStep] = [run.tags.get(TAGS.supersedes), run.tags.get(TAGS.copyingUpTo)];
  if (oldId === undefined || fromStep === undefined) return;
  try {
    const replay = new Replay(await ServerRun.get(run.link, oldId, signal), Number(fromStep));
    const source: HistorySource = { replay, modelDir: start.modelDir, upToStep: start.globalStep, params };
    await fillSuccessor(run, source, signal);
  } catch (error) {
    if (!(error instanceof RefusedError)) throw error;
    log.warn(`MLflow's run ${run.id} lacks some of the history of run ${oldId}: ${messageOf(error)}`);
  }
  await run.reload(signal);
}
