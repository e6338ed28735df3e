// Carries out the commands that a live run gets, and repeats the recorded ones in a resume or a replay.
import * as v from 'valibot';
import { InvalidArgumentError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { clamp, roundToDigits } from '../runtime/numbers.js';
import { parseState } from '../runtime/saved-state.js';
import type { Value } from '../runtime/value.js';
import { GLOBAL_STEP } from '../runtime/variables.js';
import { listNames } from '../runtime/wording.js';
import type { Coordinator, Evaluation, Hook, RunArgs, RunContext, Session } from '../session/hook.js';
import { type Answer, COMMAND_EVENT, type Command } from './command.js';
import { Inbox } from './inbox.js';
import { EMPTY_JOURNAL, type Journal, type RecordedCommand, readJournal, writeJournal } from './journal.js';
import type { OnDemandEvaluation } from './on-demand-evaluation.js';
import { checkWatchable, logWatched, Watches } from './watches.js';

const STOP_REASON = 'stopped by a command';
/** No hook has this name, so the stop does not persist, and a later call continues training. */
const STOP_ASKER = { name: 'a stop command' };
const HELD_CHECK_MS = 50;
/** Only the chief reads commands, and it cannot carry these out alone. A rate is a variable, which they all share. */
const NEED_EVERY_PROCESS: readonly Command['action'][] = ['hold', 'evaluate'];

/** How many of the recorded commands the checkpoint's state includes. */
const StateSchema = v.object({ applied: v.number() });

export interface SteeringOptions {
  readonly modelDir: string;
  readonly saver?: Pick<Hook, 'saveNow'> | undefined;
  /** Evaluates the present weights and logs the results, without telling any hook or callback. */
  readonly evaluate?: OnDemandEvaluation | undefined;
  readonly hasPeers?: boolean | undefined;
}

/** List it after the saver, so that a run is held only once its step has been saved, if that was due. */
export class SteeringHook implements Hook {
  readonly name = 'SteeringHook';
  readonly runsLast = true;
  readonly settings = {};

  readonly #options: SteeringOptions;
  readonly #inbox: Inbox;
  readonly #watches = new Watches();
  #journal = EMPTY_JOURNAL;
  #applied = 0;
  #isHeld = false;

  constructor(options: SteeringOptions) {
    this.#options = options;
    this.#inbox = new Inbox(options.modelDir);
  }

  get isIdle(): boolean {
    return this.#watches.isEmpty;
  }

  async begin(): Promise<void> {
    this.#journal = await readJournal(this.#options.modelDir);
  }

  async afterCreateSession(session: Session, coordinator: Coordinator): Promise<void> {
    const { globalStep, restoredFrom } = session;
    const { commands, watched } = this.#journal;
    const countUpTo = (last: number): number => commands.filter(({ step }) => step <= last).length;
    // The checkpoint may have been written before or after the commands of its own step.
    this.#applied = clamp(this.#applied, countUpTo(globalStep - 1), countUpTo(globalStep));
    if (session.isReplay) return this.#repeatRecorded(session, coordinator);
    const leavesCourse = restoredFrom?.startsPhase || restoredFrom?.isRewind;
    if (leavesCourse && this.#applied < commands.length) await this.#record([]);
    if (restoredFrom?.stopReason?.message === STOP_REASON && !restoredFrom.finished) {
      coordinator.requestStop(STOP_REASON, STOP_ASKER);
    }
    this.#repeatRecorded(session, coordinator);
    this.#watches.set(watched);
    this.#inbox.open();
  }

  beforeRun(context: RunContext): RunArgs | undefined {
    return this.#watches.request(context);
  }

  afterRun({ session }: RunContext, { results }: { readonly results: unknown }): void {
    if (results) this.#watches.log(session, results as (number | Value)[]);
  }

  betweenRuns(context: RunContext): Promise<void> | undefined {
    if (this.#applied < this.#journal.commands.length) this.#repeatRecorded(context.session, context);
    return this.#inbox.hasMail ? this.#serve(context) : undefined;
  }

  saveState(): v.InferOutput<typeof StateSchema> | undefined {
    return this.#applied === 0 ? undefined : { applied: this.#applied };
  }

  restoreState(state: unknown): void {
    this.#applied = state === undefined ? 0 : parseState(this.name, StateSchema, state).applied;
  }

  close(): Promise<void> {
    return this.#inbox.close();
  }

  #repeatRecorded(session: Session, coordinator: Coordinator): void {
    const { commands } = this.#journal;
    while (this.#applied < commands.length && commands[this.#applied]!.step <= session.globalStep) {
      const { step, ...command } = commands[this.#applied]!;
      announce(session, command, this.#applyNext(session, coordinator), 'Repeating the command');
    }
  }

  /** Applies the next recorded command, and says what it did. */
  #applyNext(session: Session, coordinator: Coordinator): string {
    const command = this.#journal.commands[this.#applied++]!;
    if (command.action === 'stop') {
      // A replay ends by itself, and may go on into the steps of a later call.
      if (!session.isReplay) coordinator.requestStop(STOP_REASON, STOP_ASKER);
      return 'Stopped';
    }
    session.setLearningRate(command.value);
    return `Rate set to ${command.value}`;
  }

  /** Recorded commands that the run has not reached no longer apply, since the run is now departing from them. */
  async #record(added: readonly RecordedCommand[]): Promise<void> {
    const { commands } = this.#journal;
    await this.#store({ commands: [...commands.slice(0, this.#applied), ...added] });
    for (const { action, step } of commands.slice(this.#applied)) {
      log.info(`The run has taken another course, so the "${action}" command of step ${step} will not be repeated.`);
    }
  }

  async #store(changes: Partial<Journal>): Promise<void> {
    const journal = { ...this.#journal, ...changes };
    await writeJournal(this.#options.modelDir, journal);
    this.#journal = journal;
  }

  /** Answers every command, and while the run is held, waits for more. A run that is ending answers none. */
  async #serve(context: RunContext): Promise<void> {
    const { session } = context;
    const carryOut = async (command: Command): Promise<Answer> => {
      const message = await this.#carryOut(command, context);
      announce(session, command, message, 'Command');
      return { step: session.globalStep, message };
    };
    while (!session.stopReason && (this.#inbox.hasMail || this.#isHeld)) {
      if (this.#inbox.hasMail) await this.#inbox.answerNext(carryOut);
      else await waitUntil(() => this.#inbox.hasMail || context.stopRequested, context);
    }
  }

  /** Says what it did, or throws the reason for a refusal. */
  async #carryOut(command: Command, context: RunContext): Promise<string> {
    const { session } = context;
    const { saver, evaluate, hasPeers } = this.#options;
    if (hasPeers && NEED_EVERY_PROCESS.includes(command.action)) {
      throw new InvalidArgumentError(
        `"${command.action}" cannot reach every process of a cluster. A cluster takes save, rate, watch, unwatch and stop.`,
      );
    }
    switch (command.action) {
      case 'hold':
      case 'continue':
        this.#isHeld = command.action === 'hold';
        return this.#isHeld ? 'Held' : 'Continued';
      case 'save':
        if (!saver?.saveNow) throw new InvalidArgumentError('The hook that saves this run cannot save on request.');
        await saver.saveNow(session);
        return 'Saved a checkpoint';
      case 'evaluate':
        if (evaluate) return `Evaluated ${(await evaluate(session)).map(describeScores).join('; ')}`;
        throw new InvalidArgumentError(
          'This run has nothing to evaluate on. Use trainAndEvaluate, or give fit validation data.',
        );
      case 'watch':
        return this.#watch(command.value, context);
      case 'unwatch':
        return this.#unwatch(command.value);
      case 'rate':
        if (!session.variables.some(({ role }) => role === 'learningRate')) {
          throw new InvalidArgumentError('This run has no optimizer, so it has no rate to set.');
        }
        await this.#record([{ step: session.globalStep, ...command }]);
        return this.#applyNext(session, context);
      case 'stop':
        await this.#record([{ step: session.globalStep, action: 'stop' }]);
        return this.#applyNext(session, context);
    }
  }

  async #watch(name: string, context: RunContext): Promise<string> {
    const { session } = context;
    checkWatchable(name, context);
    await this.#store({ watched: [...new Set([...this.#journal.watched, name])] });
    this.#watches.set(this.#journal.watched);
    // A held run takes no step, but what needs no batch can be shown at once.
    if (this.#isHeld && session.inputsOf(name).length === 0) logWatched(session, name, await session.peek(name));
    return `Watching ${name}, as a ${session.rankOf(name) === 0 ? 'curve' : 'histogram'}`;
  }

  async #unwatch(name: string): Promise<string> {
    const { watched } = this.#journal;
    if (!watched.includes(name)) {
      throw new InvalidArgumentError(`"${name}" is not being watched. The run watches ${listNames(watched)}.`);
    }
    await this.#store({ watched: watched.filter((each) => each !== name) });
    this.#watches.set(this.#journal.watched);
    return `No longer watching ${name}`;
  }
}

function announce({ globalStep, writer }: Session, command: Command, message: string, preface: string): void {
  log.info(`${preface} after step ${globalStep}: ${message}.`);
  writer.event(globalStep, { kind: COMMAND_EVENT, message, details: command });
}

function describeScores({ name, metrics }: Evaluation): string {
  const scores = Object.entries(metrics).filter(
    ([metric, value]) => metric !== GLOBAL_STEP && typeof value === 'number',
  );
  return `"${name}": ${scores.map(([metric, value]) => `${metric} ${roundToDigits(value, 4)}`).join(', ')}`;
}

/** Its timer keeps the process alive. A signal ends the wait with an error, which pauses the run. */
async function waitUntil(isOver: () => boolean, { interruptible }: Coordinator): Promise<void> {
  let timer: ReturnType<typeof setInterval> | undefined;
  const over = new Promise<void>((resolve) => {
    timer = setInterval(() => isOver() && resolve(), HELD_CHECK_MS);
  });
  await interruptible(over).finally(() => clearInterval(timer));
}
