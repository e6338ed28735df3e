import { readdirSync } from 'node:fs';
import {
  CheckpointSaverHook,
  LoggingTensorHook,
  LogVariablesInitHook,
  MemorySink,
  NanLossError,
  NanTensorHook,
  NumParamsHook,
  ProfilerHook,
  StepCounterHook,
  StopAtStepHook,
  stopIfNoDecreaseHook,
} from 'hookstep';
import { describe, expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import { Crash, crashAfter, evaluator, ROWS, regressionInput, train } from './models.js';

/** What a job logs and where it ends, when it is run again after each of `crashes`. */
async function outcomeOf(makeHooks, crashes, options = {}) {
  const logs = captureLogs();
  const sink = new MemorySink();
  const job = {
    checkpointDir: scratchFolder(),
    saveCheckpointSteps: 1,
    saveSummariesSteps: 4,
    sinks: [sink],
    ...options,
  };
  for (const step of crashes) {
    await expect(train({ ...job, hooks: [crashAfter(step), ...makeHooks()] })).rejects.toThrow(Crash);
  }
  const { globalStep, stopReason } = await train({ ...job, hooks: makeHooks() });
  return {
    globalStep,
    stopReason,
    timelines: readdirSync(job.checkpointDir).filter((name) => name.startsWith('timeline')),
    lines: logs.info.filter((line) => line.startsWith('cost')),
    points: sink.points.map(({ step, tag, value }) => [step, tag, tag === 'global_step/sec' ? 'any rate' : value]),
  };
}

describe('a run that is cut short and resumed is the same as an unbroken one', () => {
  test('in its relative target, its log lines and its summaries', async () => {
    const makeHooks = () => [
      new StopAtStepHook({ numSteps: 11 }),
      new LoggingTensorHook({ tensors: { cost: 'loss' }, everyNIter: 3 }),
      new StepCounterHook({ everyNSteps: 5 }),
    ];
    const unbroken = await outcomeOf(makeHooks, []);
    expect([unbroken.globalStep, unbroken.lines.length, unbroken.points.length]).toEqual([11, 4, 4 + 3 + 2]);
    expect(await outcomeOf(makeHooks, [2, 5, 8, 11])).toEqual(unbroken);
  });

  test('in what it reports of its start, its profiles, and its last values when the input has run out', async () => {
    const makeHooks = () => [
      new NumParamsHook(),
      new LogVariablesInitHook(),
      new ProfilerHook({ saveSteps: 2 }),
      new LoggingTensorHook({ tensors: { cost: 'loss', rows: 'predictions' }, atEnd: true }),
    ];
    const oneEpoch = { input: regressionInput() };
    const unbroken = await outcomeOf(makeHooks, [], oneEpoch);
    expect([unbroken.globalStep, unbroken.timelines.length, unbroken.lines.length]).toEqual([6, 2, 1]);
    expect(await outcomeOf(makeHooks, [2, 6], oneEpoch)).toEqual(unbroken);
  });

  test('in its patience, its polling and its decision to stop', async () => {
    const makeHooks = () => [
      evaluator((step) => (step % 2 === 0 ? { metrics: { loss: Math.abs(step - 4) } } : undefined)),
      stopIfNoDecreaseHook({ metricName: 'loss', maxStepsWithoutDecrease: 4, runEverySteps: 5 }),
    ];
    const unbroken = await outcomeOf(makeHooks, []);
    expect(unbroken.globalStep).toBe(11);
    expect(await outcomeOf(makeHooks, [5, 8, 11])).toEqual(unbroken);
  });
});

test('numSteps counts afresh after a finished call, and when it is changed', async () => {
  const job = { checkpointDir: scratchFolder(), saveCheckpointSteps: 1 };
  const steps = (numSteps) => new StopAtStepHook({ numSteps });
  expect((await train({ ...job, hooks: [steps(3)] })).globalStep).toBe(3);
  expect((await train({ ...job, hooks: [steps(3)] })).globalStep).toBe(6);
  await expect(train({ ...job, hooks: [crashAfter(8), steps(100)] })).rejects.toThrow(Crash);
  expect((await train({ ...job, hooks: [steps(2)] })).globalStep).toBe(10);
});

describe('divergence', () => {
  const job = () => ({
    checkpointDir: scratchFolder(),
    saveCheckpointSteps: 2,
    input: regressionInput(ROWS.with(17, [NaN, 0])),
  });

  test('is an error with the step and the last checkpoint', async () => {
    const error = await train({ ...job(), hooks: [new NanTensorHook({ lossTensor: 'loss' })] }).catch(
      (thrown) => thrown,
    );
    expect(error).toBeInstanceOf(NanLossError);
    expect(error.message).toMatch(
      /at step 5: the input "[xy]" holds NaN.*last checkpoint is .*model.ckpt-4.safetensors/s,
    );
  });

  test('may only stop the run, which then resumes from the last good weights', async () => {
    const options = job();
    const hooks = [new NanTensorHook({ lossTensor: 'predictions', failOnNanLoss: false })];
    expect((await train({ ...options, hooks })).stopReason.message).toMatch(/diverged at step 5/);
    expect((await train({ ...options, maxRuns: 0 })).globalStep).toBe(5);
  });
});

test('a target that another call carried to its finish is not resumed', async () => {
  const job = { checkpointDir: scratchFolder(), saveCheckpointSteps: 1 };
  const fiveSteps = () => new StopAtStepHook({ numSteps: 5 });
  await expect(train({ ...job, hooks: [crashAfter(2), fiveSteps()] })).rejects.toThrow(Crash);
  await train({ ...job, maxRuns: 8 });
  expect((await train({ ...job, hooks: [fiveSteps()] })).globalStep).toBe(15);
});

describe('a saver’s listener', () => {
  const run = (modelDir, { afterSave = () => {}, hooks = [] } = {}) => {
    const listeners = [{ afterSave }, { afterSave: (_session, step) => step >= 5 }];
    return train({
      modelDir,
      hooks: [...hooks, new CheckpointSaverHook({ checkpointDir: modelDir, saveSteps: 4, listeners })],
    });
  };

  test('stops the run though a kill came between the file and its answer', async () => {
    const modelDir = scratchFolder();
    const afterSave = (session) => crashAfter(8).end(session);
    await expect(run(modelDir, { afterSave })).rejects.toThrow(Crash);
    await expect(run(modelDir, { afterSave })).rejects.toThrow(Crash);
    expect((await run(modelDir)).globalStep).toBe(8);
    expect((await run(modelDir)).globalStep).toBe(12);
  });

  test('does not stop the run earlier because of a pause', async () => {
    const modelDir = scratchFolder();
    const pause = { afterRun: ({ globalStep, requestPause }) => globalStep === 6 && requestPause('paused') };
    expect((await run(modelDir, { hooks: [pause] })).stopReason.kind).toBe('signal');
    expect((await run(modelDir)).globalStep).toBe(8);
  });
});
