// Whether a run is still going. A process id alone cannot tell: ids are reused, and every container has a process 1.
import { hostname } from 'node:os';
import { lockHolderOf } from '../checkpoint/lock.node.js';
import { isRunning } from '../runtime/host.node.js';
import type { RunHistory } from '../sinks/run-log/run-history.js';
import { isHeld } from './events.js';
import type { RunStatus } from './page/api.js';

/** A run reports every 15 s or so, but not while it evaluates. */
const LONGEST_SILENCE_SECS = 300;

export async function statusOf(folder: string, history: RunHistory): Promise<RunStatus> {
  if (history.outcome) return history.outcome.status;
  if (history.starts.length === 0) return 'idle';
  if (!(await isAlive(folder, history))) return 'interrupted';
  return isHeld(history) ? 'held' : 'running';
}

/**
 * Asks the system first, and then the folder's lock. A run on another machine that took no lock is judged by how
 * recently it logged.
 */
async function isAlive(folder: string, { starts, updatedAt }: RunHistory): Promise<boolean> {
  const { host, pid = 0, start, scope } = starts.at(-1)!.process ?? {};
  const verdict = start && scope ? isRunning({ pid, start, scope }) : undefined;
  if (verdict !== undefined) return verdict;
  const holder = await lockHolderOf(folder);
  if (holder !== undefined) return holder !== null;
  const isElsewhere = scope !== undefined || host !== hostname();
  return isElsewhere && Date.now() / 1000 - updatedAt < LONGEST_SILENCE_SECS;
}
