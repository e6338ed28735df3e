// Allows one trainer in a folder. Each contender leaves an empty file, its claim, and then looks for others: of any two, at
// least one sees its rival. No name is ever used twice, so removing a dead claim cannot race with making a live one.

import { randomBytes, randomInt } from 'node:crypto';
import { mkdir, open, realpath, stat, utimes, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { FolderLockedError } from '../runtime/errors.js';
import { isRunning, processIdentity, shortDigest } from '../runtime/host.node.js';
import { log } from '../runtime/logger.js';
import { failedTo, files } from './files.node.js';
import type { FolderLock } from './folder-lock.js';

const HEARTBEAT_MS = 1000;
const POLL_MS = 100;
/** Longer than a step or a compilation can delay the heartbeat, and short enough for a restarted container to wait. */
const SILENCE_MS = 30_000;
/** Contenders that start together both step back, and try again after a random pause. */
const ATTEMPTS = 6;
const LONGEST_PAUSE_MS = 50;

/** `trainer-<pid>-<start>-<scope>-<home>-<random>.lock`. Every version of hookstep must read the claims of every other. */
const CLAIM_NAME = /^trainer-([1-9]\d{0,8})-(\d+)-([0-9a-f]+)-([0-9a-f]+)-[0-9a-f]+\.lock$/;

interface Claim {
  readonly path: string;
  readonly pid: number;
  /** When the process started, which distinguishes it from a later one with the same id. */
  readonly start: string;
  /** The machine, boot and container that `pid` belongs to. */
  readonly scope: string;
  /** The folder that the claim was made in, which distinguishes it from a claim in a copy of the folder. */
  readonly home: string;
}

/** The claims that this thread holds, or has released and could not remove, by name. */
const ownClaims = new Map<string, 'held' | 'released'>();

/** It opens the file, because NFS answers a plain `stat` from its cache for up to a minute. */
async function lastBeatOf(path: string): Promise<number | undefined> {
  const handle = await open(path, 'r').catch(() => undefined);
  const status = await (handle ? handle.stat().finally(() => handle.close()) : stat(path)).catch(() => undefined);
  return status?.mtimeMs;
}

/** Watches a claim until its time changes. The time itself means nothing here, since the holder's clock may be off. */
async function hasHeartbeat({ path, pid }: Claim, silenceMs: number): Promise<boolean> {
  const first = await lastBeatOf(path);
  if (first === undefined) return false;
  const deadline = performance.now() + silenceMs;
  for (let polls = 0; performance.now() < deadline; polls++) {
    if (polls * POLL_MS === 2 * HEARTBEAT_MS) {
      log.info(`Waiting up to ${silenceMs / 1000} s for a sign of life from process ${pid}, which left ${path}.`);
    }
    await sleep(POLL_MS);
    const latest = await lastBeatOf(path);
    if (latest !== first) return latest !== undefined;
  }
  return false;
}

/** Whether a claim in the folder `home` is live, if that can be told without watching its heartbeat. */
function isKnownToLive(claim: Claim, home: string): boolean | undefined {
  const { pid, start, scope } = processIdentity()!;
  if (claim.scope === scope && claim.home !== home) return false;
  if (claim.scope !== scope || claim.pid !== pid || claim.start !== start) return isRunning(claim);
  // This process made it. If another of its threads did, that thread may have ended.
  const state = ownClaims.get(basename(claim.path));
  return state && state === 'held';
}

async function claimsIn(folder: string): Promise<Claim[]> {
  return (await files.list(folder)).flatMap((name) => {
    const [, pid, start, scope, home] = CLAIM_NAME.exec(name) ?? [];
    return pid ? [{ path: join(folder, name), pid: Number(pid), start: start!, scope: scope!, home: home! }] : [];
  });
}

/** The last beat of each claim that `seemsToBeat` has found silent, so that it waits for a dead one only once. */
const silentSince = new Map<string, number>();

/** A recent heartbeat is enough for a reader. An old one may come from a wrong clock, so this waits for the next. */
async function seemsToBeat(claim: Claim): Promise<boolean> {
  const beat = await lastBeatOf(claim.path);
  if (beat === undefined || silentSince.get(claim.path) === beat) return false;
  if (Math.abs(Date.now() - beat) < SILENCE_MS || (await hasHeartbeat(claim, 2 * HEARTBEAT_MS))) return true;
  silentSince.set(claim.path, beat);
  return false;
}

/**
 * Who holds a folder's lock, for a reader that changes nothing and waits only briefly: the name of the live claim, `null`
 * if every claim is dead, or `undefined` if there is none.
 */
export async function lockHolderOf(modelDir: string): Promise<string | null | undefined> {
  const claims = await claimsIn(modelDir);
  if (claims.length === 0) return undefined;
  const home = shortDigest(await realpath(modelDir));
  for (const claim of claims) {
    const isLive = isKnownToLive(claim, home) ?? (await seemsToBeat(claim));
    if (isLive) return basename(claim.path);
  }
  return null;
}

/** The first live claim other than `own`. Dead ones are removed on the way. */
async function findRival(folder: string, own: Claim, silenceMs: number): Promise<Claim | undefined> {
  for (const claim of await claimsIn(folder)) {
    if (claim.path === own.path) continue;
    if (isKnownToLive(claim, own.home) ?? (await hasHeartbeat(claim, silenceMs))) return claim;
    await files.remove(claim.path);
  }
  return undefined;
}

/** Creates a claim, and keeps its heartbeat going until it is released. */
async function stakeClaim(path: string): Promise<FolderLock> {
  const name = basename(path);
  ownClaims.set(name, 'held');
  await writeFile(path, '', { flag: 'wx' }).catch(failedTo('write', path));
  // `confirm` detects a failed heartbeat.
  const heartbeat = setInterval(() => Promise.allSettled([utimes(path, new Date(), new Date())]), HEARTBEAT_MS).unref();
  return {
    async confirm() {
      if (await files.kindOf(path)) return;
      throw new FolderLockedError(
        `${path} has been removed, so another trainer may be using the folder. Run again to resume.`,
      );
    },
    async release() {
      clearInterval(heartbeat);
      if (ownClaims.get(name) !== 'held') return;
      ownClaims.set(name, 'released');
      // If the folder is temporarily unavailable, the claim will reappear with it, and this process must still
      // recognise it.
      if (!(await files.kindOf(path))) return;
      await files.remove(path);
      ownClaims.delete(name);
    },
  };
}

/** Creates the folder if it is missing. Throws `FolderLockedError`, with the holder's process id, if it is taken. */
export async function acquireLock(modelDir: string, silenceMs = SILENCE_MS): Promise<FolderLock> {
  await mkdir(modelDir, { recursive: true }).catch(failedTo('write', modelDir));
  const folder = await realpath(modelDir);
  const [{ pid, start, scope }, home] = [processIdentity()!, shortDigest(folder)];
  for (let attempt = 1; ; attempt++) {
    const path = join(folder, `trainer-${pid}-${start}-${scope}-${home}-${randomBytes(4).toString('hex')}.lock`);
    const lock = await stakeClaim(path);
    const rival = await findRival(folder, { path, pid, start, scope, home }, silenceMs).catch(async (error) => {
      await lock.release();
      throw error;
    });
    if (!rival) return lock;
    await lock.release();
    await sleep(randomInt(LONGEST_PAUSE_MS));
    // A rival that also stepped back has removed its claim by now. One that stays is the holder.
    if (attempt >= ATTEMPTS || (attempt > 1 && (await files.kindOf(rival.path)))) {
      const where = rival.scope === scope ? '' : ' on another machine or in another container';
      throw new FolderLockedError(
        `Process ${rival.pid}${where} is already training in ${modelDir}, and holds its lock. Stop it, or use another folder.`,
      );
    }
  }
}
