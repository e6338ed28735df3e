// The event file that this process writes in one folder. TensorBoard's Python reader follows only a folder's last file,
// and both readers stop at a torn record. So each start opens a new file that sorts last, and all writers share it.
import { files } from '#platform/checkpoint/files';
import { processIdentity } from '#platform/runtime/host';
import { listFolder } from '#platform/sinks/log-files';
import { systemClock } from '../../runtime/clock.js';
import { LatestPoints } from '../latest-points.js';
import { LogFile } from '../log-file.js';
import type { ParamValue, Scalars } from '../writer.js';
import { hyperparametersRecord, scalarsRecord, startRecord, versionRecord } from './events.js';

const openFiles = new Map<string, EventFile>();

export class EventFile {
  readonly #folder: string;
  readonly #file: LogFile;
  #latest = new LatestPoints();
  #users = 0;
  /** TensorBoard reads one set of hyperparameters for a run, so they gather until the next flush. */
  #params: Readonly<Record<string, ParamValue>> = {};
  #hasNewParams = false;

  /** Opens the folder's file, which supersedes what earlier ones hold from `firstStep` on, or joins the open one. */
  static acquire(folder: string, firstStep: number): EventFile {
    const path = files.resolve(folder);
    const file = openFiles.get(path) ?? new EventFile(path, firstStep);
    openFiles.set(path, file);
    file.#users++;
    return file;
  }

  private constructor(folder: string, firstStep: number) {
    this.#folder = folder;
    this.#file = new LogFile(`${folder}/${nextFileName(folder)}`);
    this.append(versionRecord());
    this.supersedeFrom(firstStep);
    this.flush();
  }

  supersedeFrom(step: number): void {
    this.#latest = new LatestPoints();
    this.append(startRecord(step));
  }

  append(record: Uint8Array): void {
    this.#file.append(record);
  }

  scalars(step: number, values: Scalars): void {
    const points = Object.entries(values).filter(([tag, value]) => this.#latest.isNew(step, tag, value));
    if (points.length > 0) this.append(scalarsRecord(step, points));
  }

  params(values: Readonly<Record<string, ParamValue>>): void {
    this.#params = { ...this.#params, ...values };
    this.#hasNewParams = Object.keys(this.#params).length > 0;
  }

  flush(): void {
    if (this.#hasNewParams) this.append(hyperparametersRecord(this.#params));
    this.#hasNewParams = false;
    this.#file.flush();
  }

  release(): void {
    if (--this.#users === 0) openFiles.delete(this.#folder);
    this.flush();
  }
}

function nextFileName(folder: string): string {
  const timeOf = (name: string): number => Number(/^events\.out\.tfevents\.(\d{10})\./.exec(name)?.[1] ?? 0);
  const secs = listFolder(folder).reduce(
    (time, name) => Math.max(time, timeOf(name) + 1),
    Math.floor(systemClock.now()),
  );
  const identity = processIdentity();
  return `events.out.tfevents.${secs}.${identity?.host}.${identity?.pid}`;
}
