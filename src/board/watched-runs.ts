// The runs below the folders that the dashboard was given, each read as its log grows.
import { lstat, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf } from '../runtime/errors.js';
import { RUN_LOG_FILE } from '../sinks/run-log/records.js';
import type { RunHistory } from '../sinks/run-log/run-history.js';
import { RunLogReader } from '../sinks/run-log/run-log-reader.js';
import { waitAtMost } from '../sinks/wait-at-most.js';
import type { RunListing, RunStatus } from './page/api.js';
import { statusOf } from './status.js';

/** Deep enough for `runs/<experiment>/<setting>/<seed>`. */
const DEEPEST_SEARCH = 3;
const LONGEST_WAIT_SECS = 0.5;

export class WatchedRun {
  problem: string | undefined;
  status: RunStatus = 'loading';
  #reader: RunLogReader;
  #fileIdentity = '';
  #isUnreadable = false;
  #reading: Promise<void> | undefined;

  constructor(
    readonly folder: string,
    private readonly color: number,
  ) {
    this.#reader = this.#createReader();
  }

  get history(): RunHistory {
    return this.#reader.history;
  }

  get listing(): RunListing {
    const { folder: name, color, status, history } = this;
    const revision = [this.#fileIdentity, this.#reader.bytesRead, status].join(':');
    return { name, color, revision, status, globalStep: history.globalStep };
  }

  catchUp(): Promise<void> {
    this.#reading ??= this.#read().finally(() => {
      this.#reading = undefined;
    });
    return this.#reading;
  }

  async #read(): Promise<void> {
    try {
      const { ino, birthtimeMs, size } = await lstat(this.#reader.path);
      const identity = `${ino}:${birthtimeMs}`;
      // The folder was emptied, and another run began in it.
      if (identity !== this.#fileIdentity || size < this.#reader.bytesRead) this.#reader = this.#createReader();
      this.#fileIdentity = identity;
      if (size > this.#reader.bytesRead && !this.#isUnreadable) await this.#reader.catchUp();
      this.status = await statusOf(this.folder, this.history);
    } catch (error) {
      this.problem = messageOf(error);
      this.#isUnreadable = true;
      if (this.status === 'loading') this.status = 'idle';
    }
  }

  #createReader(): RunLogReader {
    this.problem = undefined;
    this.#isUnreadable = false;
    const onDamage = (error: Error): void => {
      this.problem ??= error.message;
    };
    return new RunLogReader(this.folder, { onDamage });
  }
}

export class WatchedRuns {
  #byFolder = new Map<string, WatchedRun>();
  /** This includes runs that have been removed, so that a restarted run gets its colour back. */
  readonly #colors = new Map<string, number>();

  constructor(private readonly roots: readonly string[]) {}

  get all(): WatchedRun[] {
    return [...this.#byFolder.values()];
  }

  named(folder: string): WatchedRun | undefined {
    return this.#byFolder.get(folder);
  }

  /**
   * Looks for runs that have appeared or gone, and reads their new records. It waits only briefly, so a long log is
   * shown as it loads.
   */
  async refresh(): Promise<void> {
    const folders = (await Promise.all(this.roots.map((root) => findRunFolders(root, DEEPEST_SEARCH)))).flat();
    this.#byFolder = new Map(folders.map((folder) => [folder, this.#byFolder.get(folder) ?? this.#watch(folder)]));
    await waitAtMost(LONGEST_WAIT_SECS, Promise.all(this.all.map((run) => run.catchUp())));
  }

  #watch(folder: string): WatchedRun {
    if (!this.#colors.has(folder)) this.#colors.set(folder, this.#colors.size);
    return new WatchedRun(folder, this.#colors.get(folder)!);
  }
}

/** Puts `seed-9` before `seed-10`, and `rate-0.03` before `rate-0.1`. */
function byNumbers(a: string, b: string): number {
  const padded = (name: string): string => name.replace(/\.\d+/g, (fraction) => fraction.padEnd(12, '0'));
  return padded(a).localeCompare(padded(b), 'en', { numeric: true });
}

/** Links are not followed, so nothing outside `folder` is ever read. */
async function findRunFolders(folder: string, depth: number): Promise<string[]> {
  const entries = await readdir(folder, { withFileTypes: true }).catch(() => []);
  if (entries.some((entry) => entry.name === RUN_LOG_FILE && entry.isFile())) return [folder];
  if (depth === 0) return [];
  const inner = entries.filter((entry) => entry.isDirectory() && !/^\.|^node_modules$/.test(entry.name));
  const names = inner.map(({ name }) => name).sort(byNumbers);
  return (await Promise.all(names.map((name) => findRunFolders(join(folder, name), depth - 1)))).flat();
}
