// Information about this process, and about others on the same machine.
import { createHash } from 'node:crypto';
import { readFileSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import { FailedPreconditionError } from './errors.js';

/** Identifies a process uniquely, even if a later one reuses its id. */
interface ProcessIdentity {
  readonly host: string;
  readonly pid: number;
  /** When it started, in the system's own unit, or `'0'` where the system does not say. */
  readonly start: string;
  /** A digest of the machine, boot and container that `pid` belongs to. */
  readonly scope: string;
}

const UNKNOWN_START = '0';

/** A variable that is set but empty counts as absent. */
export function environmentVariable(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}

export function residentMemoryBytes(): number | undefined {
  return process.memoryUsage.rss();
}

/** The process's peak memory, including peaks between two readings. */
export function peakResidentMemoryBytes(): number | undefined {
  return Math.max(process.memoryUsage.rss(), 1024 * process.resourceUsage().maxRSS);
}

export function processIdentity(): ProcessIdentity | undefined {
  return { host: hostname(), pid: process.pid, start: processStatus(process.pid).start, scope: currentScope() };
}

/** Calls `action` after `secs` seconds, without keeping the process alive. Returns a function that cancels it. */
export function inBackgroundAfter(secs: number, action: () => void): () => void {
  const timer = setTimeout(action, secs * 1000).unref();
  return () => clearTimeout(timer);
}

/** Whether a process still runs. `undefined` means that the system cannot tell, as for one on another machine. */
export function isRunning({ pid, start, scope }: Omit<ProcessIdentity, 'host'>): boolean | undefined {
  if (scope !== currentScope()) return undefined;
  const status = processStatus(pid);
  if (status.isZombie || !processExists(pid)) return false;
  return status.start === UNKNOWN_START ? undefined : status.start === start;
}

/** Eight hex digits, short enough for the name of a lock file. */
export function shortDigest(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 8);
}

function currentScope(): string {
  const boot = orBlank(() => readFileSync('/proc/sys/kernel/random/boot_id', 'utf8'));
  const container = orBlank(() => readlinkSync('/proc/self/ns/pid'));
  return shortDigest([hostname(), boot, container].join());
}

/** Fields 3 and 22 of proc_pid_stat(5), on systems that have it. Field 2, in brackets, may hold spaces. */
function processStatus(pid: number): { isZombie: boolean; start: string } {
  const line = orBlank(() => readFileSync(`/proc/${pid}/stat`, 'utf8'));
  const fields = line.slice(line.lastIndexOf(')') + 2).split(' ');
  return { isZombie: fields[0] === 'Z', start: fields[19] ?? UNKNOWN_START };
}

function orBlank(read: () => string): string {
  try {
    return read();
  } catch {
    return '';
  }
}

/** Whether a process of this machine has the id, whoever owns it. */
function processExists(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}

/** A function that rejects each promise that a run is waiting for, oldest first. */
const waits = new Set<() => void>();

/** The newest wait is the innermost one, and its error ends those around it. */
function failNewestWait(): void {
  const fail = [...waits].at(-1);
  if (fail) setImmediate(fail);
}

/**
 * Settles as `promise` does, but rejects if the process runs out of work first. Node would otherwise exit with status 0
 * in the middle of a call. `origin` says whose promise it is.
 */
export function unlessStalled<Result>(promise: PromiseLike<Result>, origin: string): Promise<Result> {
  if (waits.size === 0 && process.listenerCount('beforeExit', failNewestWait) === 0)
    process.on('beforeExit', failNewestWait);
  return new Promise((resolve, reject) => {
    const settle = <Outcome>(finish: (outcome: Outcome) => void, outcome: Outcome): void => {
      waits.delete(fail);
      finish(outcome);
    };
    const fail = (): void => {
      const problem = `The run is waiting for ${origin}, but the process has nothing left to do, so it never comes.`;
      settle(reject, new FailedPreconditionError(`${problem} Make sure that its promise is resolved or rejected.`));
    };
    waits.add(fail);
    promise.then(
      (result) => settle(resolve, result),
      (error) => settle(reject, error),
    );
  });
}
