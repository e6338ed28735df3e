// The sender's side of the mailbox, for `hookstep steer` and the dashboard. It needs Node.
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import * as v from 'valibot';
import { files } from '../checkpoint/files.node.js';
import { lockHolderOf } from '../checkpoint/lock.node.js';
import { DataLossError, InvalidArgumentError, NotFoundError } from '../runtime/errors.js';
import type { Answer, Command } from './command.js';
import { type Letter, mailPath, replySchema, STAGES } from './mailbox.js';

const POLL_MS = 25;
/** The lock beats about once a second, but not during a long step or a compilation, when no command is taken either. */
const MOST_BEATS_BEFORE_PICKUP = 20;

/**
 * Sends a command to the run that is training in `modelDir`, and waits until it has taken effect. Throws
 * `NotFoundError` if no run is live there, and `InvalidArgumentError` if the run refuses. Aborting withdraws it.
 */
export async function sendCommand(modelDir: string, command: Command, signal?: AbortSignal): Promise<Answer> {
  const holder = await lockHolderOf(modelDir);
  if (!holder) {
    const fault = (await files.kindOf(modelDir)) ? `No run is live in ${modelDir}` : `There is no folder ${modelDir}`;
    throw new NotFoundError(`${fault}. Give the model folder of a run that is training now.`);
  }
  const id = `${Date.now()}-${randomBytes(4).toString('hex')}`;
  await files.write(mailPath(modelDir, id, 'sent'), JSON.stringify({ to: holder, command } satisfies Letter));
  try {
    const reply = v.safeParse(replySchema, await waitForReply(modelDir, id, holder, signal));
    if (!reply.success) throw new DataLossError(`The answer of the run in ${modelDir} is damaged. See the run's log.`);
    if ('refusal' in reply.output) throw new InvalidArgumentError(reply.output.refusal);
    return reply.output;
  } finally {
    for (const stage of STAGES) await files.remove(mailPath(modelDir, id, stage));
  }
}

async function waitForReply(modelDir: string, id: string, holder: string, signal?: AbortSignal): Promise<string> {
  const beats = new Set<string | undefined>();
  for (;;) {
    // The lock is read first, because a run may answer and then end.
    const isLive = (await lockHolderOf(modelDir)) === holder;
    if (await files.kindOf(mailPath(modelDir, id, 'answer'))) return files.readText(mailPath(modelDir, id, 'answer'));
    if (!isLive) throw new NotFoundError(`The run in ${modelDir} ended before it answered.`);
    if (await files.kindOf(mailPath(modelDir, id, 'sent')))
      beats.add(await files.stampOf(files.join(modelDir, holder)));
    if (beats.size > MOST_BEATS_BEFORE_PICKUP) {
      throw new NotFoundError(
        `The run in ${modelDir} does not take the command, so it was withdrawn. If the run is still starting, try ` +
          'again later. A plain MonitoredSession takes no commands, but a MonitoredTrainingSession does.',
      );
    }
    await sleep(POLL_MS, undefined, { signal });
  }
}
