// What hookstep asks of the process that it runs in, and of the others on its machine.
import { hostname } from 'node:os';

/** A variable that is set but empty counts as absent. */
export function environmentVariable(name: string): string | undefined {
  return process.env[name]?.trim() || undefined;
}

export function residentMemoryBytes(): number | undefined {
  return process.memoryUsage.rss();
}

/** The most that the process has held at any time, also between two readings. */
export function peakResidentMemoryBytes(): number | undefined {
  return Math.max(process.memoryUsage.rss(), 1024 * process.resourceUsage().maxRSS);
}

export function processIdentity(): { host: string; pid: number } | undefined {
  return { host: hostname(), pid: process.pid };
}

/** Calls `action` after a while, without keeping the process alive for it. Gives a way to cancel. */
export function inBackgroundAfter(secs: number, action: () => void): () => void {
  const timer = setTimeout(action, secs * 1000).unref();
  return () => clearTimeout(timer);
}

/** Whether a process of this machine is running, whoever owns it. */
export function processExists(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}
