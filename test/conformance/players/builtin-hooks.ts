import * as hookstep from 'hookstep';
import { HookRun, withFolder } from '../hook-run.js';
import { errorOf, withoutNone } from '../python.js';

const { CheckpointFolder, SecondOrStepTimer, StopAtStepHook } = hookstep;

const CLASSES = { ...hookstep };
const OPTIONS_THAT_FETCH = ['tensors', 'scalars', 'lossTensor', 'finalOps'];
const OPTIONS_THAT_TAKE_NULL = ['everyNSteps', 'keepCheckpointMax'];

function listenerOf({ id, stopAtSteps = [] }, run) {
  return {
    begin: () => run.note('listenerBegin', { id }),
    beforeSave: (_session, step) => run.note('beforeSave', { id, step }),
    afterSave(_session, step) {
      run.note('afterSave', { id, step });
      return stopAtSteps.includes(step);
    },
    end: (_session, step) => run.note('listenerEnd', { id, step }),
  };
}

function construct(run, folder) {
  const { type, options: given } = run.given;
  const options = withoutNone(given);
  for (const key of OPTIONS_THAT_TAKE_NULL) if (key in given) options[key] = given[key];
  for (const key of OPTIONS_THAT_FETCH) if (key in options) options[key] = run.model.fetchesOf(options[key]);
  if (type === 'FeedFnHook') return new hookstep.FeedFnHook({ feedFn: () => options.feeds.shift() });
  if (type === 'CheckpointSaverHook') {
    // With a listener the saver waits for each file, so that a save is noted at the run that caused it.
    options.listeners = [{ begin() {} }, ...(options.listeners ?? []).map((listener) => listenerOf(listener, run))];
    options.checkpointDir = folder;
  }
  return new CLASSES[type](options);
}

async function playHook(given, engine, folder) {
  const { type, stepAfterSleep = [] } = given;
  const run = new HookRun(given, engine);
  if (type === 'LoggingTensorHook') run.noteLogLines();
  run.model.options.clock.sleep = (secs) => {
    run.note('sleep', { secs });
    run.session.setVariable('global_step', stepAfterSleep.shift());
  };
  const saves = { afterCheckpoint: (_context, { globalStep }) => run.note('save', { step: globalStep }) };
  // The recordings gave a summary writer only to the hooks that take one.
  const hasWriter = ['StepCounterHook', 'SummarySaverHook'].includes(type);
  const sinks = hasWriter ? [run.summarySink({ marksStart: type === 'SummarySaverHook' })] : [];

  let hook: hookstep.Hook | undefined;
  const outcome = await run.play(() => {
    hook = construct(run, folder);
    return [hook, saves];
  }, sinks);
  return {
    ...outcome,
    events: run.events,
    ...(given.fetches && { results: run.results }),
    ...(type === 'CheckpointSaverHook' && { keptCheckpoints: await new CheckpointFolder(folder).steps() }),
    ...(type === 'FinalOpsHook' && { finalOpsValues: hook?.finalOpsValues ?? null }),
  };
}

export const claims = ({ kind, type }) => kind !== 'hook' || !/Factory$|^StepsPerSecHook$/.test(type);

export const players = {
  timer({ options, calls }) {
    let now = 0;
    const timer = new SecondOrStepTimer({ ...withoutNone(options), clock: { now: () => now } });
    const perform = ({ op, step }) => {
      if (op === 'reset') return timer.reset();
      const shouldTrigger = timer.shouldTriggerForStep(step);
      if (op === 'peek' || !shouldTrigger) return { shouldTrigger };
      const { elapsedSecs = null, elapsedSteps = null } = timer.updateLastTriggeredStep(step);
      return { shouldTrigger, elapsedSecs, elapsedSteps };
    };
    const results = calls.map((call) => {
      now = call.now ?? now;
      return { ...perform(call), lastTriggeredStep: timer.lastTriggeredStep() ?? null };
    });
    return { results };
  },

  constructor: (given, { engine }) =>
    withFolder(async (folder) => ({ error: await errorOf(() => construct(new HookRun(given, engine), folder)) })),

  async stopHookReuse({ options, initialStep, sessions }, { engine }) {
    const hook = new StopAtStepHook(withoutNone(options));
    const finalSteps = [];
    while (finalSteps.length < sessions) {
      const run = new HookRun({ initialStep: finalSteps.at(-1) ?? initialStep, maxRuns: Infinity }, engine);
      finalSteps.push((await run.play(() => [hook])).finalStep);
    }
    return { finalSteps };
  },

  hook: (given, { engine }) => withFolder((folder) => playHook(given, engine, folder)),
};

/** `step = 1, total = 1.0 (1.000 sec)` as `[['step', 1], ['total', 1]]`. */
const namesAndValues = (line) =>
  [...line.matchAll(/(\w+) = ([^\s,]+)/g)].map(([, name, value]) => [name, Number(value)]);

const noStepFrom = (step) => ({ finalStep: step, completedRuns: 0 });

export const departures = [
  { id: 'D4', case: 'StopAtStepHook: lastStep already reached', expect: noStepFrom(10) },
  { id: 'D4', case: 'StopAtStepHook: lastStep already passed', expect: noStepFrom(10) },
  { id: 'D4', case: 'StopAtStepHook: numSteps zero', expect: noStepFrom(0) },
  { id: 'D4', case: 'StopAtStepHook: one object in three sessions', expect: { finalSteps: [3, 6, 9] } },
  { id: 'D5', case: 'StepCounterHook: construct with everyNSecs=5', expect: { error: null } },
  {
    id: 'D5',
    case: 'LoggingTensorHook: at end with a tensor that needs input',
    expect: { error: null, events: [{ at: 'end', event: 'log', line: 'x = 2' }] },
  },
  {
    id: 'D6',
    case: 'NanTensorHook: infinity passes',
    expect: { error: 'NanLossDuringTrainingError', finalStep: 1, completedRuns: 1 },
  },
  { id: 'D6', case: 'NanTensorHook: fails by default', expect: { finalStep: 2 } },
  {
    id: 'D17',
    rule(result) {
      for (const event of result.events ?? []) if (event.event === 'log') event.line = namesAndValues(event.line);
      return result;
    },
  },
];
