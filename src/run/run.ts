// The resumable run. Every front end's training call comes through `run`, which locks the folder, loads its newest
// checkpoint, positions the input, compares, adds the default hooks, and runs the loop if there is anything to do.
import { CAN_OVERLAP_REPLAYS, isReplaying, whileReplaying } from '#platform/runtime/replaying';
import { Checkpoint } from '../checkpoint/checkpoint.js';
import { CheckpointFolder } from '../checkpoint/folder.js';
import { NanTensorHook } from '../hooks/nan-tensor-hook.js';
import { SinkHook } from '../hooks/sink-hook.js';
import { FailedPreconditionError, InvalidArgumentError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { mapValues } from '../runtime/records.js';
import type { SavedState } from '../runtime/saved-state.js';
import type { Change, Coordinator, Hook, Session, StopReason } from '../session/hook.js';
import { toHook } from '../session/hook-list.js';
import { InputFeed } from '../session/input-feed.js';
import { Loop, type LoopParts } from '../session/loop.js';
import type { Start } from '../session/raw-session.js';
import { sessionStateOf } from '../session/saved-session.js';
import { StepChecks } from '../session/step-checks.js';
import type { Workspace } from '../session/workspace.js';
import { RunSinks } from '../sinks/run-sinks.js';
import { loggedAsLook } from '../steering/look.js';
import { SteeringHook } from '../steering/steering-hook.js';
import { withSaveBlocked } from '../trace/stock/model.js';
import type { ReadyModel, TrainingCall } from './call.js';
import { savesIn, WARN_OF_DIVERGENCE, withDefaultHooks } from './default-hooks.js';
import { identityOf } from './describe-call.js';
import { logKilledCall, moveRunAside, wasKilledWhileClosing } from './folder.js';
import { changesBetween, type Identity, keyOf } from './identity.js';
import type { DataIdentity, KnownData } from './known-data.js';
import { RECORD_HOOK, type RunRecord, runRecordOf, toStoredRecord } from './record.js';
import { Replay } from './replay.js';
import { clusterMark, ReplayRecordHook } from './replay-record.js';
import { listChanges } from './rules.js';
import { startFrom, variablesFor } from './start.js';
import { StepEditsHook } from './step-edits.js';
import { firstLimit, type GoOn, judge, type Recorded, type Verdict } from './verdict.js';
import { lastVisit, recordVisit, withoutHooksChanges } from './visits.js';

/** How a call ended. */
export interface Outcome {
  readonly globalStep: number;
  readonly stopReason: StopReason;
  /** The step of the checkpoint that the call started from, if there was one. */
  readonly resumedFrom: number | undefined;
  /** For a replay, the state after its last step. */
  readonly replayed?: Checkpoint;
  /** Present if the call had been made before. `result` is what the front end's `resultOf` returned for it. */
  readonly recorded?: {
    readonly result: SavedState;
    /** The point at which its phase ended, in the unit of its limit, if later phases have followed. */
    readonly until: number | undefined;
  };
}

const callsUnderWay = new Set<TrainingCall>();

export async function run(call: TrainingCall): Promise<Outcome> {
  if (!CAN_OVERLAP_REPLAYS && [...callsUnderWay].some((other) => other.replay ?? call.replay)) {
    throw new FailedPreconditionError(
      'In a browser, a replay cannot run beside another training call. Await that first.',
    );
  }
  if (call.replay && call.logs.modelDir === undefined) {
    throw new InvalidArgumentError('"replay" needs the "modelDir" of the run to replay.');
  }
  callsUnderWay.add(call);
  try {
    if (!call.replay) return await withRun(call, (opened) => opened.carryOut());
    return await whileReplaying(() => withSaveBlocked(isReplaying, () => withRun(call, (opened) => opened.replay())));
  } finally {
    callsUnderWay.delete(call);
  }
}

/** The outcome of a call that is on record, for a process of a cluster that does not train. It changes nothing. */
export function recordedOutcome(call: TrainingCall): Promise<Outcome | undefined> {
  return withRun(call, async (opened) => {
    const verdict = await opened.judge();
    return verdict?.action === 'report' ? opened.report(verdict) : undefined;
  });
}

async function withRun<Result>(call: TrainingCall, body: (opened: Run) => Promise<Result>): Promise<Result> {
  const isChief = (call.replica?.rank ?? 0) === 0;
  const folder = call.saving && new CheckpointFolder(call.saving.checkpointDir);
  // Under the lock, a second trainer is refused before it does any work, and a damaged file is set aside.
  const lock = isChief && !call.replay ? await folder?.lock() : undefined;
  let feed: InputFeed | undefined;
  try {
    const replay = call.replay && (await Replay.open(call.replay, folder!));
    const checkpoint = replay?.start ?? (await folder?.loadLatest());
    const { data, input } = await call.openInput();
    feed = new InputFeed(input, { resume: replay ? true : call.resumeInput });
    // The model is traced on the batch at the checkpoint's position, so nothing before that has to be read twice.
    await feed.resume(checkpoint);
    // A cluster's evaluator logs its own results. The chief only receives them.
    const sinkHook = new SinkHook(isChief ? call.logs : {}, { logsEvaluations: !call.replica });
    const parts = { call, isChief, folder, checkpoint, data, feed, sinkHook, replay };
    return await call.withModel(call.standInFor?.(checkpoint) ?? (await feed.sample()), sinkHook.sinks, (model) => {
      const tensors = model.graph.namedTensors();
      const [hooks, chiefOnlyHooks] = [model.hooks, model.chiefOnlyHooks ?? []].map((list) =>
        list.map((each) => toHook(each, tensors)),
      );
      return body(new Run({ ...parts, model: { ...model, hooks: hooks!, chiefOnlyHooks: chiefOnlyHooks! } }));
    });
  } finally {
    try {
      await feed?.close();
    } finally {
      await lock?.release();
    }
  }
}

interface RunParts {
  readonly call: TrainingCall;
  readonly isChief: boolean;
  readonly folder: CheckpointFolder | undefined;
  readonly checkpoint: Checkpoint | undefined;
  readonly data: KnownData;
  readonly feed: InputFeed;
  readonly model: ReadyModel;
  readonly sinkHook: SinkHook;
  readonly replay: Replay | undefined;
}

class Run {
  readonly #parts: RunParts;
  #checkpoint: Checkpoint | undefined;
  #wasKilledWhileClosing = false;
  #tookSteps = false;
  #holdsNewest = false;
  readonly #checks: StepChecks;
  /** Absent if there is no folder to keep the edits in. */
  readonly #edits: StepEditsHook | undefined;

  constructor(parts: RunParts) {
    this.#parts = parts;
    this.#checkpoint = parts.checkpoint;
    const { graph, listeners, hasEpochListeners, edits } = parts.model;
    const hasListeners = listeners.length > 0 || parts.data.isAnonymous;
    this.#checks = new StepChecks(graph.traced, { hasListeners, hasEpochListeners });
    this.#edits = parts.folder && new StepEditsHook(graph, this.#checks, edits);
  }

  /** Absent if the folder holds no run. */
  async judge(): Promise<Verdict | undefined> {
    const { call, folder, data, feed, model, isChief } = this.#parts;
    const checkpoint = this.#checkpoint;
    if (!folder || !checkpoint) return undefined;
    const visit = lastVisit(call.owner, folder.modelDir);
    const holdsNewest = visit?.stamp !== undefined && visit.stamp === (await folder.stamp());
    this.#holdsNewest = holdsNewest;
    // A loop of short calls need not read a growing log for each.
    this.#wasKilledWhileClosing = isChief && !holdsNewest && (await wasKilledWhileClosing(folder.modelDir, checkpoint));
    const lastCallReturned = sessionStateOf(checkpoint).finished && !this.#wasKilledWhileClosing;
    return judge({ call, model, data, input: feed.input, checkpoint, lastCallReturned, visit, holdsNewest });
  }

  async carryOut(): Promise<Outcome> {
    const { call, folder, model } = this.#parts;
    const verdict = await this.judge();
    if (!verdict) return this.#train(undefined);
    if (verdict.action === 'restart') {
      await this.#restart(listChanges(verdict.changes));
      return this.carryOut();
    }
    model.check?.(this.#checkpoint!);
    if (this.#wasKilledWhileClosing) await logKilledCall(new RunSinks(call.logs), folder!.modelDir, this.#checkpoint!);
    if (verdict.action === 'goOn') return this.#train(verdict);

    const outcome = this.report(verdict);
    if (model.inspect) await this.#handBackWeights(verdict, outcome.globalStep);
    await this.#remember(verdict.identity, { holdsNewest: !verdict.phase });
    return outcome;
  }

  report({ phase, stop }: Recorded): Outcome {
    const { model, folder } = this.#parts;
    const checkpoint = this.#checkpoint!;
    const { globalStep } = phase ?? checkpoint;
    const recorded = { result: phase ? phase.result : model.resultOf?.(checkpoint), until: phase?.progress };
    const later = phase ? ` Later calls have taken it to step ${checkpoint.globalStep}.` : '';
    log.info(
      `Nothing was trained: this call has already finished in ${folder!.modelDir}, at step ${globalStep} ` +
        `(${stop.reason.message}).${later}`,
    );
    return { globalStep, stopReason: stop.reason, resumedFrom: checkpoint.globalStep, recorded };
  }

  /** Runs past steps again, and leaves the model with the run's newest weights. */
  async replay(): Promise<Outcome> {
    const { call, data, model } = this.#parts;
    const replay = this.#parts.replay!;
    const { modelDir } = this.#parts.folder!;
    const { start, newest } = replay;
    const visit = lastVisit(call.owner, modelDir);
    const changesFrom = (checkpoint: Checkpoint): Change[] => {
      const stored = runRecordOf(checkpoint)?.identity;
      if (!stored) return [];
      const seen = identityOf(call, model, data, stored);
      const asDeclared = changesBetween(stored, visit ? withoutHooksChanges(seen, visit) : seen);
      // What hooks changed in an earlier call is part of a later call's identity.
      return changesBetween(stored, seen).length === 0 ? [] : asDeclared;
    };
    replay.checkCall(start, changesFrom(start));
    model.check?.(start);
    const edits = this.#edits!;
    edits.goTo(start, newest);

    const workspace = await model.openWorkspace({ isFresh: false });
    const watchers = (call.replay!.hooks ?? []).map((each) => toHook(each, model.graph.namedTensors()));
    const own = [
      ...model.hooks.filter(({ savesTo }) => savesTo === undefined),
      edits,
      WARN_OF_DIVERGENCE,
      new SteeringHook({ modelDir }),
    ];
    const guarded = withDefaultHooks(own, { saving: undefined, guard: new NanTensorHook({ lossTensor: 'loss' }) });
    try {
      const parts: LoopParts = {
        ...this.#loopParts(workspace),
        hooks: replay.hooksAround(guarded, watchers, changesFrom),
        restore: async () => ({ checkpoint: start, stop: null }),
        lockedFolder: modelDir,
        maxRecoveries: 0,
      };
      const session = await Loop.runToEnd(parts, model.step);
      const replayed = replay.result(session.globalStep, session.stopReason?.message);
      const { globalStep } = replayed;
      const stopReason = { kind: 'maxSteps', message: `replayed up to step ${globalStep}` } as const;
      return { globalStep, stopReason, resumedFrom: start.globalStep, replayed };
    } finally {
      edits.goTo(newest, newest);
      workspace.restore(newest);
      if (visit) recordVisit(call.owner, modelDir, { ...visit, state: model.inspect?.() });
    }
  }

  async #restart(changes: string): Promise<void> {
    const { call, folder, feed, isChief } = this.#parts;
    if (isChief) {
      log.info(`Starting afresh. The old run has been moved to ${await moveRunAside(folder!)}.${changes}`);
    } else {
      const stamp = await folder!.stamp();
      const isStale = async (): Promise<boolean> =>
        (await folder!.stamp()) === stamp && (await folder!.steps()).at(-1) === this.#checkpoint!.globalStep;
      await call.replica!.waitFor(async () => ((await isStale()) ? 'the chief to move the old run aside' : undefined));
    }
    this.#checkpoint = await folder!.loadLatest();
    await feed.restart();
  }

  /**
   * Loads a finished call's weights into the user's model. Hooks and callbacks are restored and receive their end
   * events, as after any call, but nothing is saved or logged.
   */
  async #handBackWeights({ stop, phase }: Recorded, globalStep: number): Promise<void> {
    const { call, folder, model } = this.#parts;
    const isKept = phase !== undefined && (await folder!.steps()).includes(globalStep);
    const from = isKept ? await folder!.load(globalStep) : this.#checkpoint!;
    if (from.globalStep !== globalStep) {
      log.warn(
        `The checkpoint of step ${globalStep} is gone, so the model gets the weights of step ${from.globalStep}.`,
      );
    }
    const workspace = await model.openWorkspace({ isFresh: false });
    const target = { graph: model.graph, workspace, seed: call.seed };
    this.#edits!.resume(from, { isOwnModel: this.#holdsNewest && !phase, isRecompiled: false, changes: [] });
    const variables = variablesFor(from, { changes: [], keepsOwn: 'nothing' }, target);
    const checkpoint = new Checkpoint({ ...from, variables });
    const loop = await Loop.open({
      ...this.#loopParts(workspace),
      hooks: model.hooks.filter((hook) => !savesIn(hook, folder!.modelDir)),
      restore: async () => ({ checkpoint, stop }),
    });
    await loop.close();
  }

  async #train(verdict: GoOn | undefined): Promise<Outcome> {
    const { call, folder, data, feed, model, sinkHook, isChief } = this.#parts;
    const { replica, saving, frontEnd } = call;
    const workspace = await model.openWorkspace({ isFresh: !verdict });
    if (verdict) this.#resumeEdits(verdict);
    const start = verdict && startFrom(this.#checkpoint!, verdict, { graph: model.graph, workspace, seed: call.seed });
    if (verdict?.skipsAhead) await feed.restart();
    if (verdict?.changes.length)
      log.info(`This call differs from the run that it continues.${listChanges(verdict.changes)}`);

    const limit = verdict?.record.limit ?? firstLimit(call.limit);
    const identity = verdict?.identity ?? (folder && identityOf(call, model, data, undefined));
    const record = verdict?.record ?? (identity && { identity, key: keyOf(identity), frontEnd, limit, earlier: [] });
    const recorder = record && this.#recorder(record, start);
    const hooks = [
      ...model.hooks,
      ...(frontEnd === 'fit' ? [] : [stepLimit(limit.to)]),
      ...(recorder ? [this.#edits!, recorder.hook] : []),
      ...this.#replayRecord(verdict),
      WARN_OF_DIVERGENCE,
    ];
    const guard = folder && new NanTensorHook({ lossTensor: 'loss' });
    const hasSinks = call.logs.modelDir !== undefined || call.logs.sinks !== undefined;
    const steering = {
      evaluate: model.look && loggedAsLook(model.look, sinkHook.sinks),
      hasPeers: replica !== undefined,
    };
    const parts: LoopParts = {
      ...this.#loopParts(workspace),
      hooks: withDefaultHooks(hooks, { saving, isChief, guard, sinkHook: hasSinks ? sinkHook : undefined, steering }),
      writer: hasSinks ? sinkHook.writer : undefined,
      restore: recorder?.restore,
      lockedFolder: folder?.modelDir,
      // If the run cannot recover exactly, the error reaches the caller. A cluster is not exact anyway.
      maxRecoveries: folder && (replica || !feed.input.readsOnce) ? undefined : 0,
    };
    try {
      const { globalStep, stopReason, restoredFrom } = await (replica?.run(parts, model.step) ??
        Loop.runToEnd(parts, model.step));
      return {
        globalStep,
        stopReason: stopReason!,
        resumedFrom: verdict ? restoredFrom && this.#checkpoint!.globalStep : undefined,
      };
    } finally {
      if (identity && recorder?.hasSaved()) await this.#remember(identity, { holdsNewest: true });
    }
  }

  #resumeEdits({ changes, keepsOwn, stop }: GoOn): void {
    const { call, model } = this.#parts;
    const edits = this.#edits!;
    edits.resume(this.#checkpoint!, {
      isOwnModel: this.#holdsNewest,
      isRecompiled: keepsOwn === 'everything',
      changes,
    });
    if (stop || call.ifChanged === 'continue') edits.acceptLoss();
    edits.refuseIfLost({
      mayBeRestored: model.listeners.some((each) => 'restoreState' in each || 'createFromTensors' in each),
    });
  }

  /** A backup-only folder is removed when the run ends, so it keeps nothing for a replay. */
  #replayRecord(verdict: GoOn | undefined): Hook[] {
    const { call, folder } = this.#parts;
    if (!folder || call.logs.modelDir === undefined) return [];
    if (call.replica) return [clusterMark()];
    const followsFinish = verdict && sessionStateOf(this.#checkpoint!).finished;
    const isBreak = followsFinish || verdict?.startsPhase || verdict?.skipsAhead || call.resumeInput === false;
    return [new ReplayRecordHook(folder.modelDir, { isNewStart: !verdict || Boolean(isBreak && !verdict.stop) })];
  }

  #loopParts(workspace: Workspace): LoopParts {
    const { call, feed, model, isChief } = this.#parts;
    return {
      graph: model.graph,
      workspace,
      input: feed,
      takesBatchOnEveryRun: true,
      checks: this.#checks,
      isChief,
      modelDir: call.logs.modelDir,
      // Each worker draws dropout masks of its own.
      seed: call.seed + (call.replica?.rank ?? 0),
      clock: call.clock,
    };
  }

  /** The hook that puts the record into each checkpoint, and the `restore` that knows whether there is one yet. */
  #recorder(record: RunRecord, start: Start | undefined) {
    const { folder, data, model, isChief } = this.#parts;
    let [hasSaved, hasRestored] = [false, false];
    let steps: { readonly session: Session; readonly first: number } | undefined;
    // The first batches of an iterable become known only as the run reads them.
    const withBatches = (stored: DataIdentity, live: DataIdentity | undefined): DataIdentity =>
      stored.firstBatches && (live?.firstBatches?.length ?? 0) > stored.firstBatches.length ? live! : stored;
    const hook: Hook = {
      name: RECORD_HOOK,
      afterCreateSession(session) {
        steps ??= { session, first: session.globalStep };
      },
      afterCheckpoint() {
        hasSaved = true;
      },
      saveState() {
        const { identity } = record;
        const evaluations = mapValues(identity.evaluations, (stored, name) =>
          withBatches(
            stored,
            Object.hasOwn(model.evaluations, name) ? model.evaluations[name]?.asEvaluation() : undefined,
          ),
        );
        const live = data.isAnonymous ? data.asTraining() : undefined;
        return toStoredRecord({
          ...record,
          identity: { ...identity, data: withBatches(identity.data, live), evaluations },
        });
      },
      close: () => {
        this.#tookSteps = steps !== undefined && steps.session.globalStep > steps.first;
      },
    };
    const restore = async (): Promise<Start | undefined> => {
      const isRecovery = hasRestored;
      hasRestored = true;
      if (!(isChief ? hasSaved : isRecovery)) return start;
      const checkpoint = await folder!.loadLatest();
      return checkpoint && { checkpoint };
    };
    return { hook, restore, hasSaved: () => hasSaved };
  }

  async #remember(declared: Identity, { holdsNewest }: { readonly holdsNewest: boolean }): Promise<void> {
    const { call, folder, data, model } = this.#parts;
    const { modelDir } = folder!;
    try {
      recordVisit(call.owner, modelDir, {
        stamp: holdsNewest ? await folder!.stamp() : undefined,
        tookSteps: this.#tookSteps || (lastVisit(call.owner, modelDir)?.tookSteps ?? false),
        declared,
        observed: identityOf(call, model, data, declared),
        state: model.inspect?.(),
      });
    } catch (error) {
      // The call's own error matters more, and without a visit the next call is merely compared more strictly.
      log.debug(`The state of the model after the call is not known: ${String(error)}`);
    }
  }
}

/** The hook that enforces `steps` and `maxSteps`. `fit` stops itself at the end of its last epoch. */
function stepLimit(lastStep: number): Hook {
  const check = (globalStep: number, { requestStop }: Coordinator): void => {
    if (globalStep >= lastStep) requestStop({ kind: 'maxSteps', message: `reached step ${lastStep}` });
  };
  return {
    name: 'StepLimit',
    afterCreateSession: ({ globalStep }, coordinator) => check(globalStep, coordinator),
    afterRun: (context) => check(context.globalStep, context),
  };
}
