// The event file that this process writes in one folder. TensorBoard's Python reader follows only a folder's last file,
// and both readers stop at a torn record. So each start opens a new file that sorts last, and all writers share it.
import { processIdentity } from '#platform/runtime/host';
import { systemClock } from '../../runtime/clock.js';
import { LatestPoints } from '../latest-points.js';
import { LogFile } from '../log-file.js';
import type { ParamValue, Scalars } from '../writer.js';
import { type Summary, type SummaryValue, scalarValue, startRecord, summaryRecord, versionRecord } from './events.js';
import { storeHyperparameters } from './hyperparameters.js';
import { eventFilesIn, summariesFrom } from './stored-events.js';

/** A file that starts at this step supersedes nothing. */
export const PAST_EVERY_STEP = Number.MAX_SAFE_INTEGER;

const openFiles = new Map<string, EventFile>();

export class EventFile {
  protected file: LogFile;
  #latest = new LatestPoints();
  #users = 0;
  /** Parameters are buffered until the next flush, because a running TensorBoard keeps the first set that it reads. */
  #newParams: Readonly<Record<string, ParamValue>> = {};

  /** Joins the open file of `folder`, which is an absolute path, or opens one with `create`. */
  static acquire(folder: string, create: () => EventFile): EventFile {
    const file = openFiles.get(folder) ?? create();
    openFiles.set(folder, file);
    file.#users++;
    return file;
  }

  /** The new file supersedes what earlier ones hold from `firstStep` on. */
  constructor(
    protected readonly folder: string,
    firstStep: number,
  ) {
    this.file = startFile(folder, firstStep);
  }

  supersedeFrom(step: number): void {
    this.#latest = new LatestPoints();
    this.append(startRecord(step));
  }

  append(record: Uint8Array): void {
    this.file.append(record);
  }

  summary(step: number, values: readonly SummaryValue[]): void {
    this.append(summaryRecord({ step, values }));
  }

  scalars(step: number, values: Scalars): void {
    const points = Object.entries(values).filter(([tag, value]) => this.#latest.isNew(step, tag, value));
    if (points.length > 0)
      this.summary(
        step,
        points.map(([tag, value]) => scalarValue(tag, value)),
      );
  }

  params(values: Readonly<Record<string, ParamValue>>): void {
    this.#newParams = { ...this.#newParams, ...values };
  }

  flush(): void {
    const params = this.#newParams;
    this.#newParams = {};
    try {
      // A TensorBoard that is already following this file would not go back to the one that sorts first.
      if (Object.keys(params).length > 0) this.append(storeHyperparameters(this.folder, params));
    } finally {
      this.file.flush();
    }
  }

  release(): void {
    if (--this.#users === 0) openFiles.delete(this.folder);
    this.flush();
  }
}

/**
 * The file of an evaluation, which may come for any checkpoint at any time, and from another process than training.
 * TensorBoard takes a lower step for a restart and drops the later points, so this file writes those again.
 */
export class EvaluationFile extends EventFile {
  /** The folder's highest step and the tags at it, while no other file has been started. */
  #end: { readonly step: number; readonly tags: readonly string[] } | undefined;

  constructor(folder: string) {
    super(folder, PAST_EVERY_STEP);
  }

  override summary(step: number, values: readonly SummaryValue[]): void {
    this.#stayLast();
    const tags = values.map(({ tag }) => tag);
    const end = this.#end;
    const isReplaced = (tag: string): boolean => tags.includes(tag);
    const isAtEnd = end && (step > end.step || (step === end.step && !end.tags.some(isReplaced)));
    const stored = isAtEnd ? [] : summariesFrom(this.folder, step);
    const beside = stored
      .filter((summary) => summary.step === step)
      .map((summary) => ({ ...summary, values: summary.values.filter(({ tag }) => !isReplaced(tag)) }));
    const later = stored.filter((summary) => summary.step > step);
    if (stored.length > 0) this.append(startRecord(step));
    this.#write([...beside, { step, values }, ...later]);

    const tagsBeside =
      isAtEnd && step === end.step ? end.tags : beside.flatMap((each) => each.values.map(({ tag }) => tag));
    this.#end = later.length > 0 ? undefined : { step, tags: [...tagsBeside, ...tags] };
  }

  /** The Rust reader ignores a START, and drops later points only when a tag comes again. So the last step is repeated. */
  override supersedeFrom(step: number): void {
    this.#stayLast();
    const kept = summariesFrom(this.folder, Number.NEGATIVE_INFINITY).filter((summary) => summary.step < step);
    const lastStep = kept.at(-1)?.step ?? step;
    super.supersedeFrom(lastStep);
    this.#write(kept.filter((summary) => summary.step === lastStep));
    this.#end = undefined;
  }

  #stayLast(): void {
    if (this.file.path === `${this.folder}/${eventFilesIn(this.folder).at(-1)}`) return;
    this.file = startFile(this.folder, PAST_EVERY_STEP);
    this.#end = undefined;
  }

  #write(summaries: readonly Summary[]): void {
    for (const summary of summaries) if (summary.values.length > 0) this.append(summaryRecord(summary));
    this.file.flush();
  }
}

function startFile(folder: string, firstStep: number): LogFile {
  const timeOf = (name: string): number => Number(/^events\.out\.tfevents\.(\d{10})\./.exec(name)?.[1] ?? 0);
  const secs = eventFilesIn(folder).reduce(
    (time, name) => Math.max(time, timeOf(name) + 1),
    Math.floor(systemClock.now()),
  );
  const identity = processIdentity();
  const file = new LogFile(`${folder}/events.out.tfevents.${secs}.${identity?.host}.${identity?.pid}`);
  file.append(versionRecord());
  file.append(startRecord(firstStep));
  file.flush();
  return file;
}
