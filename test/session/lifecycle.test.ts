import * as tf from '@tensorflow/tfjs';
import {
  AbortedError,
  CheckpointMismatchError,
  Dataset,
  defineGraph,
  defineHook,
  MonitoredSession,
  SessionRunHook,
  variable,
} from 'hookstep';
import { describe, expect, test } from 'vitest';
import { captureLogs } from '../support/logs.js';
import { counterGraph, ONE, runSteps } from './counter.js';

const graph = counterGraph();
const train = (options, steps) => MonitoredSession.use({ graph, ...options }, (each) => runSteps(each, graph, steps));

function recorder(events, name, extra = {}) {
  const methods = ['afterRun', 'betweenRuns', 'end', 'close'].map((method) => [
    method,
    () => events.push(`${name}.${method}`),
  ]);
  return { name, ...Object.fromEntries(methods), ...extra };
}

describe('attaching a hook', () => {
  class Pythonic extends SessionRunHook {
    after_run() {}
  }
  test.each([
    [new Pythonic(), /"Pythonic" has a method "after_run".*Name it "afterRun"/],
    [{ beforerun() {} }, /Name it "beforeRun"/],
    [{ afterRuns() {} }, /Name it "afterRun"/],
    [{ onEpochEnd() {} }, /none of a hook's methods/],
    [Pythonic, /construct it with new/],
    [{ afterRun: 3 }, /afterRun must be a function/],
    [{ afterRun() {}, every: { step: 3 } }, /Did you mean "steps"/],
    [{ beforeRun: () => ({ loss: 'sum' }) }, /returned an object with "loss" from beforeRun/],
  ])('refuses invalid hook %#', (hook, message) => expect(train({ hooks: [hook] }, 1)).rejects.toThrow(message));

  test('an unknown option of the session is named, with the nearest one', () =>
    expect(MonitoredSession.create({ graph, hook: [] })).rejects.toThrow(/no option "hook"\. Did you mean "hooks"/));
});

describe('the step boundary', () => {
  test('has every afterRun, then every betweenRuns, and a saver last wherever it is listed', async () => {
    const events = [];
    await train({ hooks: [recorder(events, 'saver', { runsLast: true }), recorder(events, 'a')] }, 1);
    expect(events.join(' ')).toBe(
      'a.afterRun saver.afterRun a.betweenRuns saver.betweenRuns a.end saver.end a.close saver.close',
    );
  });

  test('a pause ends the step, is seen by the saver, and closes without end', async () => {
    const events = [];
    const pauser = { afterRun: ({ globalStep, requestPause }) => globalStep === 2 && requestPause('SIGTERM') };
    const saver = recorder(events, 'saver', {
      runsLast: true,
      afterRun() {},
      betweenRuns: ({ pausing }) => events.push(pausing),
    });
    const reason = await MonitoredSession.use({ graph, hooks: [pauser, saver] }, async (session) => {
      await runSteps(session, graph, 9);
      return session.stopReason;
    });
    expect(events).toEqual([false, true, 'saver.close']);
    expect(reason).toEqual({ kind: 'signal', message: 'SIGTERM' });
  });

  test('`every` counts global steps, or seconds of the clock', async () => {
    const clock = { time: 0, now: () => clock.time };
    const due = { steps: [], secs: [] };
    const noting = (key, every) =>
      defineHook({ every, fetches: 'total', afterRun: (run, { results }) => due[key].push([run.globalStep, results]) });
    const ticker = { betweenRuns: () => clock.time++ };
    await train({ clock, hooks: [noting('steps', { steps: 3 }), noting('secs', { secs: 4 }), ticker] }, 10);
    expect(due).toEqual({
      steps: [
        [3, 2],
        [6, 5],
        [9, 8],
      ],
      secs: [
        [5, 4],
        [9, 8],
      ],
    });
  });

  test('timers get their turn while the loop runs', async () => {
    let coordinator;
    setTimeout(() => coordinator.requestStop('timer'), 20);
    const hook = {
      afterCreateSession: (_, given) => {
        coordinator = given;
      },
    };
    await train({ hooks: [hook] }, Number.POSITIVE_INFINITY);
    expect(coordinator.stopRequested).toBe(true);
  });

  test('timings cover the engine and each hook, and only the requested run', async () => {
    const timed = [];
    const hook = {
      name: 'timer',
      beforeRun(run) {
        if (run.globalStep === 1) run.requestTimings((each) => void timed.push(each));
      },
      afterRun() {},
    };
    await train({ hooks: [hook] }, 3);
    expect(timed.map(({ globalStep, spans }) => [globalStep, spans.map(({ name }) => name)])).toEqual([
      [2, ['engine', 'timer']],
    ]);
  });

  test('a hook that runs the monitored session is told what to use instead', async () => {
    const session = await MonitoredSession.create({ graph, hooks: [{ afterRun: () => session.run('total') }] });
    await expect(session.run('total')).rejects.toThrow(/context\.session\.run/);
    await session.close();
  });
});

describe('errors', () => {
  test("a hook's error is rethrown as the same object, and says where it came from", async () => {
    const error = new RangeError('mine');
    const hook = {
      name: 'faulty',
      async betweenRuns({ globalStep }) {
        if (globalStep === 2) throw error;
      },
    };
    await expect(train({ hooks: [hook] }, 5)).rejects.toBe(error);
    expect(error.hookstep).toEqual({ hook: 'faulty', method: 'betweenRuns', globalStep: 2 });
  });

  test('every hook closes even if one throws, and the first error is reported', async () => {
    const { warn } = captureLogs();
    const closed = [];
    const failing = {
      afterRun() {
        throw new Error('first');
      },
      close() {
        throw new Error('second');
      },
    };
    await expect(train({ hooks: [failing, { close: (error) => closed.push(error.message) }] }, 1)).rejects.toThrow(
      'first',
    );
    expect(closed).toEqual(['first']);
    expect(warn).toEqual([expect.stringContaining('second')]);
  });

  test('recovery gives up on a failure that recurs at the same step', async () => {
    let sessions = 0;
    const hook = {
      afterCreateSession: () => sessions++,
      afterRun({ globalStep }) {
        if (globalStep === 2) throw new AbortedError('again');
      },
    };
    const clock = { now: () => 0, sleep() {} };
    await expect(train({ hooks: [hook], clock, maxRecoveries: 4 }, 100)).rejects.toThrow('again');
    expect(sessions).toBe(5);
  });
});

describe('snapshots', () => {
  /** The state after `steps` steps: unfinished, and as `end` sees it. */
  async function snapshots(options, steps, feeds) {
    const taken = {};
    const saver = {
      runsLast: true,
      async betweenRuns({ session }) {
        taken.unfinished = await session.snapshot();
      },
      async end(session) {
        taken.finished = await session.snapshot();
      },
    };
    await MonitoredSession.use({ graph, ...options, hooks: [...(options.hooks ?? []), saver] }, async (session) => {
      for (let step = 0; step < steps && !session.shouldStop(); step++) await session.run(graph.outputs.train, feeds);
    });
    return taken;
  }
  const totalOf = (checkpoint) => checkpoint.variables.get('total').value.data[0];
  const counting = (values) => Dataset.fromArrays({ x: values }).batch(1);

  test("hooks' state is keyed by name and index, so other hooks may come and go", async () => {
    const keeper = (name, state) => ({
      name,
      state,
      saveState() {
        return this.state;
      },
      restoreState(saved) {
        this.state = saved;
      },
    });
    const { unfinished } = await snapshots(
      { hooks: [keeper('a', 1), keeper('b', 2), keeper('a', Number.NaN)] },
      1,
      ONE,
    );
    const hooks = [{ name: 'a', afterRun() {} }, keeper('new', 'own'), keeper('a', 0), keeper('a', 0)];
    await train({ hooks, checkpoint: unfinished }, 0);
    expect(hooks.map(({ state }) => state)).toEqual([undefined, 'own', 1, Number.NaN]);
  });

  test('the same input goes on from its position, and another starts from its beginning', async () => {
    const { info } = captureLogs();
    const { finished: checkpoint } = await snapshots({ input: counting([1, 10, 100]) }, 2);
    const next = async (options) => totalOf((await snapshots({ checkpoint, ...options }, 1)).finished);
    expect(await next({ input: counting([1, 10, 100]) })).toBe(111);
    expect(await next({ input: counting([1, 10, 100]), resumeInput: false })).toBe(12);
    expect(info).toEqual([]);
    expect(await next({ input: counting([2, 10, 100]) })).toBe(13);
    expect(info).toEqual([expect.stringContaining('from its beginning')]);
  });

  test('a used-up input starts again only if the call that used it finished', async () => {
    const input = counting([1, 10]);
    const { finished, unfinished } = await snapshots({ input }, 2);
    expect(totalOf((await snapshots({ input, checkpoint: finished }, 1)).finished)).toBe(12);
    expect(totalOf((await snapshots({ input, checkpoint: unfinished }, 1)).finished)).toBe(11);
  });

  test('a decision to stop holds when the call is run again, and not for the next call', async () => {
    const { finished, unfinished } = await snapshots(
      { hooks: [{ afterRun: (run) => run.requestStop('enough') }] },
      9,
      ONE,
    );
    const reasonAfter = (checkpoint) => MonitoredSession.use({ graph, checkpoint }, (session) => session.stopReason);
    expect(await reasonAfter(unfinished)).toEqual({ kind: 'hook', message: 'enough' });
    expect(await reasonAfter(finished)).toBeUndefined();
  });

  test('the step stays exact past 2³¹ and 2³²', async () => {
    for (const start of [2 ** 31 - 2, 2 ** 32 - 2, 2 ** 40]) {
      const hook = { afterCreateSession: (session) => session.setVariable('global_step', start) };
      const { finished } = await snapshots({ hooks: [hook] }, 3, ONE);
      expect(finished.globalStep).toBe(start + 3);
    }
  });

  test('a checkpoint of another model lists the missing, extra and reshaped variables', async () => {
    const withVariables = (shapes) =>
      defineGraph({}, () => Object.entries(shapes).map(([name, shape]) => variable(name, () => tf.zeros(shape))));
    const checkpoint = await MonitoredSession.use({ graph: withVariables({ old: [1], both: [2] }) }, (each) =>
      each.rawSession.snapshot(),
    );
    const failure = await MonitoredSession.create({
      graph: withVariables({ fresh: [1], both: [3] }),
      checkpoint,
    }).catch((error) => error);
    expect(failure).toBeInstanceOf(CheckpointMismatchError);
    expect(failure.message).toMatch(/Missing.*"fresh".*Extra.*"old".*Reshaped: "both" \(float32\[2\].*float32\[3\]/);
  });

  test('a variable that a hook made does not block a resume, with the hook or without', async () => {
    const withHook = () => ({
      graph: counterGraph(),
      hooks: [{ begin: (builder) => builder.extend(() => variable('mine', () => tf.scalar(7))) }],
    });
    const snapshotOf = (options) => MonitoredSession.use(options, (session) => session.rawSession.snapshot());
    const without = await snapshotOf({ graph: counterGraph(), checkpoint: await snapshotOf(withHook()) });
    expect([...without.variables.keys()]).toEqual(['total']);
    expect([...(await snapshotOf({ ...withHook(), checkpoint: without })).variables.keys()]).toEqual(['total', 'mine']);
  });
});

test('an idle hook is left out of a step, but not out of what follows it', async () => {
  const [graph, calls] = [counterGraph(), []];
  const hook = {
    isIdle: true,
    beforeRun: () => void calls.push('before'),
    afterRun: () => calls.push('after'),
    betweenRuns() {
      calls.push('between');
      this.isIdle = !this.isIdle;
    },
  };
  await MonitoredSession.use({ graph, hooks: [hook] }, (session) => runSteps(session, graph, 3));
  expect(calls).toEqual(['between', 'before', 'after', 'between', 'between']);
});
