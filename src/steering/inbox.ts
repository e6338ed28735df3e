// The run's side of the mailbox. A timer looks for commands, so that polling adds no cost to the steps in between.
import * as v from 'valibot';
import { files } from '#platform/checkpoint/files';
import { lockHolderOf } from '#platform/checkpoint/lock';
import { inBackgroundAfter } from '#platform/runtime/host';
import { listFolder } from '#platform/sinks/log-files';
import { InvalidArgumentError, messageOf } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { type Answer, type Command, parseCommand } from './command.js';
import { letterSchema, mailPath, type Reply, sentIds } from './mailbox.js';

/** Polling works on network file systems, where a watch sees no other machine's writes. */
const LOOK_EVERY_SECS = 0.2;

export class Inbox {
  /** For each command that has been seen and not answered: whether it could be taken. */
  readonly #seen = new Map<string, Promise<boolean>>();
  #cancelTimer: (() => void) | undefined;

  constructor(private readonly modelDir: string) {}

  get hasMail(): boolean {
    return this.#seen.size > 0;
  }

  open(): void {
    this.#cancelTimer ??= inBackgroundAfter(LOOK_EVERY_SECS, () => {
      this.#cancelTimer = undefined;
      this.#poll();
      this.open();
    });
  }

  /** A command that is still unanswered stays in the folder. Its sender sees that the run has ended, and removes it. */
  async close(): Promise<void> {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    await Promise.all(this.#seen.values());
    this.#seen.clear();
  }

  /** Carries out the oldest command and answers it. An error refuses the command, and does not reach the caller. */
  async answerNext(carryOut: (command: Command) => Promise<Answer>): Promise<void> {
    const [id, isTaken] = this.#seen.entries().next().value!;
    const path = mailPath(this.modelDir, id, 'taken');
    try {
      // Without the file, its sender has withdrawn it.
      const text = (await isTaken) && (await files.kindOf(path)) ? await files.readText(path) : undefined;
      const reply = text === undefined ? undefined : await this.#replyTo(text, carryOut);
      if (reply) await files.write(mailPath(this.modelDir, id, 'answer'), JSON.stringify(reply));
      await files.remove(path);
    } catch (error) {
      log.warn(`A command could not be answered: ${messageOf(error)}`);
    } finally {
      this.#seen.delete(id);
    }
  }

  /** A command to an earlier run gets no reply, since its sender has gone. */
  async #replyTo(text: string, carryOut: (command: Command) => Promise<Answer>): Promise<Reply | undefined> {
    try {
      const letter = v.safeParse(letterSchema, text);
      if (!letter.success) throw new InvalidArgumentError(`Its file is damaged: ${letter.issues[0].message}.`);
      if (letter.output.to !== (await lockHolderOf(this.modelDir))) return undefined;
      return await carryOut(parseCommand(letter.output.command));
    } catch (error) {
      log.warn(`A command was refused. ${messageOf(error)}`);
      return { refusal: messageOf(error) };
    }
  }

  /** The listing is synchronous, because while the run trains each turn of the event loop can take a whole step. */
  #poll(): void {
    try {
      for (const id of sentIds(listFolder(this.modelDir))) if (!this.#seen.has(id)) this.#seen.set(id, this.#take(id));
    } catch (error) {
      log.debug(`Could not look for commands: ${messageOf(error)}`);
    }
  }

  #take(id: string): Promise<boolean> {
    return files.rename(mailPath(this.modelDir, id, 'sent'), mailPath(this.modelDir, id, 'taken')).then(
      () => true,
      () => false,
    );
  }
}
