// One trainer to a folder. Each contender leaves an empty file, its claim, and then looks for others: of any two, at
// least one sees its rival. No name is ever used twice, so removing a dead claim cannot race with making a live one.

import { createHash, randomBytes, randomInt } from 'node:crypto';
import { mkdir, realpath, stat, utimes, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { FolderLockedError } from '../runtime/errors.js';
import { isRunning, processIdentity } from '../runtime/host.node.js';
import { log } from '../runtime/logger.js';
import { failedTo, files } from './files.node.js';
import type { FolderLock } from './folder-lock.js';

const HEARTBEAT_MS = 1000;
const POLL_MS = 100;
/** Longer than a step or a compilation holds up the heartbeat, and short enough for a restarted container to wait. */
const SILENCE_MS = 30_000;
/** Contenders that start together both step back, and try again after a random pause. */
const ATTEMPTS = 6;
const LONGEST_PAUSE_MS = 50;

/** `trainer-<pid>-<start>-<scope>-<home>-<random>.lock`. Every version of hookstep must read the claims of every other. */
const CLAIM_NAME = /^trainer-([1-9]\d{0,8})-(\d+)-([0-9a-f]+)-([0-9a-f]+)-[0-9a-f]+\.lock$/;

interface Claim {
  readonly path: string;
  readonly pid: number;
  /** When the process started, which tells it from a later one with the same id. */
  readonly start: string;
  /** The machine, boot and container in which `pid` has its meaning. */
  readonly scope: string;
  /** The folder that it was made in, which tells it from a claim in a copy of the folder. */
  readonly home: string;
}

const digest = (text: string): string => createHash('sha256').update(text).digest('hex').slice(0, 8);

const lastBeatOf = (path: string): Promise<number | undefined> =>
  stat(path).then(
    ({ mtimeMs }) => mtimeMs,
    () => undefined,
  );

/** Watches a claim until its holder touches it, or has been silent for too long. */
async function hasHeartbeat({ path, pid }: Claim): Promise<boolean> {
  const first = await lastBeatOf(path);
  if (first === undefined) return false;
  const deadline = Math.min(first, Date.now()) + SILENCE_MS;
  for (let polls = 0; Date.now() < deadline; polls++) {
    if (polls * POLL_MS === 2 * HEARTBEAT_MS) {
      log.info(`Waiting up to ${SILENCE_MS / 1000} s for a sign of life from process ${pid}, which left ${path}.`);
    }
    await sleep(POLL_MS);
    const latest = await lastBeatOf(path);
    if (latest !== first) return latest !== undefined;
  }
  return false;
}

/** Asks the system where it can tell, and otherwise listens for the heartbeat. */
async function isAlive(claim: Claim, own: Claim): Promise<boolean> {
  if (claim.scope === own.scope && claim.home !== own.home) return false;
  return isRunning(claim) ?? hasHeartbeat(claim);
}

async function claimsIn(folder: string): Promise<Claim[]> {
  return (await files.list(folder)).flatMap((name) => {
    const [, pid, start, scope, home] = CLAIM_NAME.exec(name) ?? [];
    return pid ? [{ path: join(folder, name), pid: Number(pid), start: start!, scope: scope!, home: home! }] : [];
  });
}

/**
 * Who holds a folder's lock, for a reader that changes nothing and does not wait: the name of the live claim, `null` if
 * every claim is dead, or `undefined` if there is none.
 */
export async function lockHolderOf(modelDir: string): Promise<string | null | undefined> {
  const claims = await claimsIn(modelDir);
  if (claims.length === 0) return undefined;
  const [{ scope }, home] = [processIdentity()!, digest(await realpath(modelDir))];
  for (const claim of claims) {
    if (claim.scope === scope && claim.home !== home) continue;
    const isLive = isRunning(claim) ?? Date.now() - ((await lastBeatOf(claim.path)) ?? 0) < SILENCE_MS;
    if (isLive) return basename(claim.path);
  }
  return null;
}

/** The first live claim other than `own`. Dead ones are removed on the way. */
async function findRival(folder: string, own: Claim): Promise<Claim | undefined> {
  for (const claim of await claimsIn(folder)) {
    if (claim.path === own.path) continue;
    if (await isAlive(claim, own)) return claim;
    await files.remove(claim.path);
  }
  return undefined;
}

/** Leaves a claim, and keeps it fresh until it is released. */
async function stakeClaim(path: string): Promise<FolderLock> {
  await writeFile(path, '', { flag: 'wx' }).catch(failedTo('write', path));
  // A beat that fails is left for `confirm` to find.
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
      await files.remove(path);
    },
  };
}

/** Makes the folder if need be. Throws `FolderLockedError`, with the holder's process id, if it is taken. */
export async function acquireLock(modelDir: string): Promise<FolderLock> {
  await mkdir(modelDir, { recursive: true }).catch(failedTo('write', modelDir));
  const folder = await realpath(modelDir);
  const [{ pid, start, scope }, home] = [processIdentity()!, digest(folder)];
  for (let attempt = 1; ; attempt++) {
    const path = join(folder, `trainer-${pid}-${start}-${scope}-${home}-${randomBytes(4).toString('hex')}.lock`);
    const lock = await stakeClaim(path);
    const rival = await findRival(folder, { path, pid, start, scope, home }).catch(async (error) => {
      await lock.release();
      throw error;
    });
    if (!rival) return lock;
    await lock.release();
    await sleep(randomInt(LONGEST_PAUSE_MS));
    // A rival that also stepped back has removed its claim by now. One that stays is the holder.
    if (attempt >= ATTEMPTS || (attempt > 1 && (await files.kindOf(rival.path)))) {
      const place = rival.scope === scope ? '' : ' on another machine or in another container';
      throw new FolderLockedError(
        `Process ${rival.pid}${place} is already training in ${modelDir}, and holds its lock. Stop it, or use another folder.`,
      );
    }
  }
}
