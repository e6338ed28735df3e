import {
  LoggingTensorHook,
  MemorySink,
  NanLossError,
  NanTensorHook,
  StepCounterHook,
  StopAtStepHook,
  stopIfNoDecreaseHook,
} from 'hookstep';
import { describe, expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import { Crash, crashAfter, evaluator, ROWS, regressionInput, train } from './models.js';

/** What a job logs and where it ends, when it is run again after each of `crashes`. */
async function outcomeOf(makeHooks, crashes) {
  const logs = captureLogs();
  const sink = new MemorySink();
  const job = { checkpointDir: scratchFolder(), saveCheckpointSteps: 1, saveSummariesSteps: 4, sinks: [sink] };
  for (const step of crashes) {
    await expect(train({ ...job, hooks: [crashAfter(step), ...makeHooks()] })).rejects.toThrow(Crash);
  }
  const { globalStep, stopReason } = await train({ ...job, hooks: makeHooks() });
  return {
    globalStep,
    stopReason,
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

  test('is an error with the step and the last sound checkpoint', async () => {
    const error = await train({ ...job(), hooks: [new NanTensorHook({ lossTensor: 'loss' })] }).catch(
      (thrown) => thrown,
    );
    expect(error).toBeInstanceOf(NanLossError);
    expect(error.message).toMatch(/at step 5: the loss is NaN.*last sound checkpoint is .*model.ckpt-4.safetensors/);
  });

  test('may only stop the run, which then resumes from sound weights', async () => {
    const options = job();
    const hooks = [new NanTensorHook({ lossTensor: 'predictions', failOnNanLoss: false })];
    expect((await train({ ...options, hooks })).stopReason.message).toMatch(/diverged at step 5/);
    expect((await train({ ...options, maxRuns: 0 })).globalStep).toBe(4);
  });
});
