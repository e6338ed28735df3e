// A replay is a resume from an older checkpoint that writes nothing, and checks each step against the run's record.
import { aloud, isReplaying, whileReplaying } from '#platform/runtime/replaying';
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import type { CheckpointFolder } from '../checkpoint/folder.js';
import { InvalidArgumentError, NotFoundError, ReplayError } from '../runtime/errors.js';
import { checkOptions, is, type Rule, rule } from '../runtime/options.js';
import { isSameState } from '../runtime/saved-state.js';
import { beforeItsEnd } from '../session/before-end.js';
import type { Change, Hook, HookOrFactory, RunContext } from '../session/hook.js';
import { HOOK_METHODS, type HookMethod, hasMethod, hookName } from '../session/hook-checks.js';
import { sessionStateOf } from '../session/saved-session.js';
import { readRunLog } from '../sinks/run-log/run-log-reader.js';
import { withSaveBlocked } from '../trace/tfjs/model.js';
import { readLosses, startsOf, wasTrainedInCluster } from './replay-record.js';
import { listChanges } from './rules.js';

/** Which past steps to replay, and the hooks that observe them. */
export interface ReplayOptions {
  /** The first step, as `globalStep` counts it in `afterRun`. The first step of a run is 1. */
  readonly from: number;
  /** The last step, which is included. */
  readonly to: number;
  /** Hooks that are called for those steps only. They may fetch anything, and extend the graph. */
  readonly hooks?: readonly HookOrFactory[] | undefined;
}

export const isReplayOptions: Rule = rule('an object with "from" and "to"', (value) => {
  if (!is.object.accepts(value)) return false;
  const options = value as ReplayOptions;
  const step = is.required(is.positiveInteger);
  checkOptions('"replay"', options, { from: step, to: step, hooks: is.listOf(is.object) });
  if (options.from <= options.to) return true;
  throw new InvalidArgumentError(`"replay": "from" (${options.from}) cannot be after "to" (${options.to}).`);
});

const WHY_IT_DEPARTS =
  'Give the call the hooks and callbacks that the run had, an input that gives the same batches each time, and the ' +
  'same engine. Whatever goes by the time, or by state that a hook does not save, cannot be repeated.';

/** The last step that the run can have taken. A live or a killed run may be any number of steps past its checkpoint. */
async function lastPossibleStep(modelDir: string, newest: Checkpoint): Promise<number> {
  if (sessionStateOf(newest).finished) return newest.globalStep;
  const outcome = (await readRunLog(modelDir, { onDamage() {} }).catch(() => undefined))?.outcome;
  if (outcome?.globalStep === undefined) return Number.POSITIVE_INFINITY;
  // The step that failed can be replayed too, and fails again.
  return Math.max(newest.globalStep, outcome.globalStep + (outcome.status === 'failed' ? 1 : 0));
}

/** The newest checkpoint at or before `step`. A live run may prune one at any moment. */
async function loadAtOrBefore(step: number, folders: readonly CheckpointFolder[]): Promise<Checkpoint | undefined> {
  const candidates = [];
  for (const folder of folders) for (const at of await folder.steps()) if (at <= step) candidates.push({ folder, at });
  for (const { folder, at } of candidates.sort((a, b) => b.at - a.at)) {
    const checkpoint = await loadIfThere(folder, at);
    if (checkpoint) return checkpoint;
  }
  return undefined;
}

function loadIfThere(folder: CheckpointFolder, step: number): Promise<Checkpoint | undefined> {
  return folder.load(step).then(beforeItsEnd, (error: unknown) => {
    if (error instanceof NotFoundError) return undefined;
    throw error;
  });
}

/** Runs `body` so that nothing it does through hookstep or `model.save` reaches a disk, a server or the log. */
export function asReplay<Result>(body: () => Promise<Result>): Promise<Result> {
  return whileReplaying(() => withSaveBlocked(isReplaying, body));
}

export class Replay {
  /** The state after step `to`, once that has been reached. */
  replayed: Checkpoint | undefined;
  /** The steps at which a later call began that was the same as this one. */
  readonly #matchingStarts = new Set<number>();
  /** Past `to` if only a later step can show that the replay was right up to there. */
  #lastStep: number;
  /** A manually driven session may take several runs for one step, and only the first is on record. */
  #checkedStep: number;
  #passedStep: number;

  private constructor(
    private readonly options: ReplayOptions,
    private readonly folder: CheckpointFolder,
    /** Where the replay begins. */
    readonly start: Checkpoint,
    readonly newest: Checkpoint,
    private readonly record: {
      readonly losses: ReadonlyMap<number, number>;
      readonly checkpoints: ReadonlySet<number>;
      /** The steps at which the run went on from a new state: after a rewind, or in a later call. */
      readonly starts: ReadonlySet<number>;
    },
  ) {
    const { losses, checkpoints, starts } = record;
    const { to } = options;
    // A checkpoint verifies its own step's update. A loss verifies only the updates before its step.
    const evidence = [[...losses.keys()].find((step) => step > to), [...checkpoints].find((step) => step >= to)];
    const earliest = Math.min(...evidence.map((step) => step ?? Number.POSITIVE_INFINITY));
    const nextStart = [...starts].find((step) => step >= to) ?? Number.POSITIVE_INFINITY;
    this.#lastStep = earliest === Number.POSITIVE_INFINITY ? to : Math.min(earliest, nextStart);
    this.#checkedStep = this.#passedStep = start.globalStep;
  }

  static async open(options: ReplayOptions, folder: CheckpointFolder): Promise<Replay> {
    const { from, to } = options;
    const { modelDir } = folder;
    const newest = await folder.loadLatest();
    if (!newest)
      throw new ReplayError(`There is no run to replay in ${modelDir}. Train first, or name another folder.`);
    const last = await lastPossibleStep(modelDir, newest);
    if (to > last) throw new ReplayError(`Step ${to} cannot be replayed: the run in ${modelDir} ends at step ${last}.`);

    const starts = startsOf(modelDir);
    const start = await loadAtOrBefore(from - 1, [starts, folder]);
    if (!start) {
      const oldest = Math.min(...(await starts.steps()), ...(await folder.steps()));
      throw new ReplayError(
        `Step ${from} cannot be replayed: the oldest state in ${modelDir} is that of step ${oldest}. Start after that.`,
      );
    }
    if (wasTrainedInCluster(start)) {
      throw new ReplayError(
        `The run in ${modelDir} cannot be replayed: a cluster trained it, and one process cannot repeat the order and ` +
          'the batches of its workers and parameter servers.',
      );
    }
    const [losses, checkpoints] = [readLosses(modelDir), await folder.steps()];
    const record = { losses, checkpoints: new Set(checkpoints), starts: new Set(await starts.steps()) };
    return new Replay(options, folder, start, newest, record);
  }

  /** Throws unless this is the call that continued training from `checkpoint`. */
  checkCall(checkpoint: Checkpoint, changes: readonly Change[]): void {
    const relevant = changes.filter(({ part }) => part !== 'evaluation');
    if (relevant.length === 0) return;
    throw new ReplayError(
      `The steps after ${checkpoint.globalStep} cannot be replayed: the run in ${this.folder.modelDir} took them ` +
        `with another model, other data or other settings than this call has.${listChanges(relevant)}\n` +
        'Make the call that took them, with "replay" added.',
    );
  }

  /**
   * Wraps the call's hooks in two checks: one before any hook sees a step, and one after all the step's effects.
   * `changesFrom` compares the call with the one that wrote a checkpoint.
   */
  hooksAround(own: readonly Hook[], watchers: readonly Hook[], changesFrom: (start: Checkpoint) => Change[]): Hook[] {
    const gated = watchers.map((hook) => this.#gate(hook));
    const before: Hook = {
      name: 'Replay',
      begin: () => this.#findMatchingStarts(changesFrom),
      afterRun: (context) => this.#checkLoss(context),
    };
    const stopper: Hook = {
      name: 'Replay',
      betweenRuns: (context) => (context.globalStep >= this.options.to ? this.#stopIfChecked(context) : undefined),
    };
    const after: Hook = {
      name: 'Replay',
      runsLast: true,
      betweenRuns: (context) => {
        const step = context.globalStep;
        if (step === this.#passedStep) return undefined;
        this.#passedStep = step;
        const { checkpoints, starts } = this.record;
        const hasWork = step === this.options.to || checkpoints.has(step) || starts.has(step);
        return hasWork ? this.#atLandmark(context, watchers, changesFrom) : undefined;
      },
    };
    return [before, ...own, ...gated, stopper, after];
  }

  /** Throws if the call ended before the last step that was asked for. */
  result(globalStep: number, why: string | undefined): Checkpoint {
    if (this.replayed) return this.replayed;
    throw new ReplayError(
      `Step ${this.options.to} cannot be replayed: this call ends at step ${globalStep} (${why}). ${WHY_IT_DEPARTS}`,
    );
  }

  /** It compares before any step is replayed, since a hook or a command may then change the model's rate. */
  async #findMatchingStarts(changesFrom: (start: Checkpoint) => Change[]): Promise<void> {
    for (const step of this.record.starts) {
      if (step <= this.start.globalStep || step >= this.#lastStep) continue;
      const start = await loadIfThere(startsOf(this.folder.modelDir), step);
      if (start && changesFrom(start).every(({ part }) => part === 'evaluation')) this.#matchingStarts.add(step);
    }
  }

  #departure(step: number, how: string): ReplayError {
    return new ReplayError(
      `The replay departs from the run in ${this.folder.modelDir} at step ${step}: ${how}. ${WHY_IT_DEPARTS}`,
    );
  }

  #checkLoss({ globalStep, loss }: RunContext): void {
    if (globalStep === this.#checkedStep) return;
    this.#checkedStep = globalStep;
    const recorded = this.record.losses.get(globalStep);
    if (recorded === undefined || loss === undefined || Object.is(loss, recorded)) return;
    throw this.#departure(globalStep, `the loss is ${loss}, but was ${recorded}`);
  }

  /** Peeking at the next loss is usually enough, and the call's hooks then see no step after `to`. */
  async #stopIfChecked({ globalStep, session, requestPause }: RunContext): Promise<void> {
    const recorded = this.record.losses.get(globalStep + 1);
    if (globalStep + 1 === this.#lastStep && recorded !== undefined) {
      // The loss may need a hook's feed, or have no name. The next step then decides.
      if (Object.is(await session.peek('loss').catch(() => undefined), recorded)) this.#lastStep = globalStep;
    }
    // Pause rather than stop: a stop would trigger a final evaluation and an epoch end that the original run never had.
    if (globalStep >= this.#lastStep) requestPause('the replay is over');
  }

  async #atLandmark(
    context: RunContext,
    watchers: readonly Hook[],
    changesFrom: (start: Checkpoint) => Change[],
  ): Promise<void> {
    const { globalStep, session } = context;
    const { checkpoints, starts } = this.record;
    const isChecked = checkpoints.has(globalStep) && !starts.has(globalStep);
    const now = isChecked || globalStep === this.options.to ? await session.snapshot() : undefined;
    const saved = isChecked ? await loadIfThere(this.folder, globalStep) : undefined;
    const own = saved && beforeItsEnd(now!).variables;
    for (const { name, role, value } of saved?.variables.values() ?? []) {
      const other = own!.get(name);
      // Skip learning rates: they are stored in more than one form, and a difference shows in the weights anyway.
      if (!other || role === 'learningRate' || isSameState(value.data, other.value.data)) continue;
      throw this.#departure(globalStep, `"${name}" differs from that in the step's checkpoint`);
    }
    if (globalStep === this.options.to) {
      this.replayed = now;
      for (const hook of watchers) await aloud(() => hook.end?.(session));
    }
    const start = starts.has(globalStep) && globalStep < this.#lastStep;
    const next = start ? await loadIfThere(startsOf(this.folder.modelDir), globalStep) : undefined;
    if (!next) return;
    if (!this.#matchingStarts.has(globalStep)) this.checkCall(next, changesFrom(next));
    context.rewindTo(next);
  }

  /** Wraps a hook so that it saves no state in checkpoints, and sees only the steps that it asked for. */
  #gate(hook: Hook): Hook {
    const { from, to } = this.options;
    const gated: Record<string, unknown> = { name: hookName(hook), every: hook.every, runsLast: hook.runsLast };
    const skipped: readonly HookMethod[] = ['saveState', 'restoreState', 'end'];
    const always: readonly HookMethod[] = ['begin', 'afterCreateSession', 'close'];
    let isWatching = false;
    for (const method of HOOK_METHODS) {
      if (!hasMethod(hook, method) || skipped.includes(method)) continue;
      const call = (hook[method] as (...args: unknown[]) => unknown).bind(hook);
      const stepsAhead = method === 'beforeRun' || method === 'onDivergence' ? 1 : 0;
      gated[method] = (first: RunContext, second: unknown) => {
        if (always.includes(method)) return aloud(() => call(first, second));
        const isInRange = first.globalStep + stepsAhead >= from && first.globalStep + stepsAhead <= to;
        if (method === 'beforeRun') isWatching = isInRange;
        const lacksResults = method === 'afterRun' && !isWatching && hasMethod(hook, 'beforeRun');
        return isInRange && !lacksResults ? aloud(() => call(first, second)) : undefined;
      };
    }
    return gated;
  }
}
