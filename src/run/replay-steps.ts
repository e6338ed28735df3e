import { Checkpoint } from '../checkpoint/checkpoint.js';
import { NanTensorHook } from '../hooks/nan-tensor-hook.js';
import type { Change } from '../session/hook.js';
import { toHook } from '../session/hook-list.js';
import { HookStates } from '../session/hook-states.js';
import { Loop, type LoopParts } from '../session/loop.js';
import { sessionStateOf } from '../session/saved-session.js';
import { SteeringHook } from '../steering/steering-hook.js';
import type { Outcome, ReadyModel } from './call.js';
import { WARN_OF_DIVERGENCE, withDefaultHooks } from './default-hooks.js';
import { identityOf } from './describe-call.js';
import { changesBetween } from './identity.js';
import type { OpenedCall } from './opened-call.js';
import { runRecordOf } from './record.js';
import { variablesFor } from './start.js';
import { lastVisit, recordVisit, withoutHooksChanges } from './visits.js';

/** Runs past steps again, and leaves the model with the run's newest weights. */
export async function replaySteps(opened: OpenedCall): Promise<Outcome> {
  const { call, data, model } = opened;
  const replay = opened.replay!;
  const { modelDir } = opened.folder!;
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
  const declared = visit?.declared ?? identityOf(call, model, data, runRecordOf(newest)?.identity);
  const edits = opened.edits!;
  edits.goTo(start, newest);

  const workspace = await model.openWorkspace({ isFresh: false });
  const variables = variablesFor(
    start,
    { changes: [], keepsOwn: 'nothing' },
    { graph: model.graph, workspace, seed: call.seed },
  );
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
      ...opened.loopParts(workspace),
      hooks: replay.hooksAround(guarded, watchers, changesFrom),
      restore: async () => ({ checkpoint: new Checkpoint({ ...start, variables }), stop: null }),
      lockedFolder: modelDir,
      maxRecoveries: 0,
    };
    const session = await Loop.runToEnd(parts, model.step);
    const replayed = replay.result(session.globalStep, session.stopReason?.message);
    const { globalStep } = replayed;
    const stopReason = { kind: 'maxSteps', message: `replayed up to step ${globalStep}` } as const;
    return { globalStep, stopReason, resumedFrom: start.globalStep, replayed };
  } finally {
    if (edits.hasUsersValues(newest)) await restoreListeners(model, newest);
    edits.goTo(newest, newest);
    workspace.restore(newest);
    // A value that no listener saves is still as it was at the replayed steps, which is no edit by the user.
    model.graph.traced.refresh();
    const observed = identityOf(call, model, data, declared);
    recordVisit(call.owner, modelDir, {
      stamp: undefined,
      tookSteps: false,
      ...visit,
      declared,
      observed,
      state: model.inspect?.(),
    });
  }
}

/** Gives the user's hooks and callbacks their state, so that the values which they keep match the checkpoint's weights. */
async function restoreListeners(model: ReadyModel, checkpoint: Checkpoint): Promise<void> {
  const { hooks: states, hookSignatures: signatures } = sessionStateOf(checkpoint);
  const hooks = model.hooks.filter((hook) => model.listeners.includes(hook));
  await new HookStates(hooks.map((hook) => ({ hook, methods: hook }))).restore(
    { states, signatures },
    { isRecovery: true },
  );
  await model.restoreCallbacks?.(checkpoint);
}
