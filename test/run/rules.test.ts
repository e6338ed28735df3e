// Plays every cell of the table in docs/resuming.md through each front end.
import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadCheckpoint, RunMismatchError, trainAndEvaluate } from 'hookstep';
import { describe, expect, test } from 'vitest';
import { hookstep } from '../cli/run.js';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import { batchesOf, filesIn, fitLine, line, lineEstimator, lineModel, savedIn } from './support.js';

const SCRIPT = { steps: 20, rate: 0.05, slope: 2, evalSlope: 2, activation: 'linear', hooks: {} };

/** As text, since the command line loads its hooks from a file. */
const HOOKS = {
  pause: "{ name: 'pause', afterRun(run) { if (run.globalStep === 13) run.requestPause('paused'); } }",
  stop: "{ name: 'stop', afterRun(run) { if (run.globalStep === 10) run.requestStop('enough'); } }",
  logger: "{ name: 'logger', afterRun() {} }",
};

const listOf = (hooks) => `[${Object.keys(hooks).map((name) => HOOKS[name])}]`;
const hooksOf = (hooks) => new Function(`return ${listOf(hooks)}`)();

function savedAs(name, text) {
  const path = join(scratchFolder(), name);
  writeFileSync(path, text);
  return path;
}

const csvOf = (slope) => savedAs('rows.csv', ['x,y', ...line(slope)[0].map(([x]) => [x, slope * x])].join('\n'));

/** Each makes one call, and gives the step that it reports. */
const FRONT_ENDS = {
  async fit(modelDir, { steps, rate, slope, evalSlope, activation, hooks, ifChanged }) {
    const model = lineModel({ rate, activation });
    const args = { slope, validationData: line(evalSlope), epochs: steps / 10, hooks: hooksOf(hooks) };
    await fitLine(model, { ...args, modelDir, ifChanged });
    return model.optimizer.iterations;
  },
  async train(modelDir, { steps, rate, slope, activation, hooks, ifChanged }) {
    const estimator = lineEstimator(modelDir, { rate, activation, ifChanged });
    return (await estimator.train(batchesOf(slope).repeat(), { maxSteps: steps, hooks: hooksOf(hooks) })).globalStep;
  },
  async trainAndEvaluate(modelDir, { steps, rate, slope, evalSlope, activation, hooks, ifChanged }) {
    const { globalStep } = await trainAndEvaluate(lineEstimator(modelDir, { rate, activation, ifChanged }), {
      train: { input: batchesOf(slope).repeat(), maxSteps: steps, hooks: hooksOf(hooks) },
      eval: { input: batchesOf(evalSlope), everySteps: 5 },
    });
    return globalStep;
  },
  async command(modelDir, { steps, rate, slope, evalSlope, activation, hooks, ifChanged = 'refuse' }) {
    const flags = {
      label: 'y',
      task: 'regression',
      'eval-data': csvOf(evalSlope),
      'model-dir': modelDir,
      'max-steps': steps,
      'eval-every-steps': 5,
      'learning-rate': rate,
      dropout: activation === 'linear' ? 0 : undefined,
      model: activation === 'linear' ? 'dnn' : 'linear',
      hooks: savedAs('hooks.mjs', `export default ${listOf(hooks)};`),
      'if-changed': ifChanged,
      threads: 1,
    };
    const words = Object.entries(flags).flatMap(([flag, value]) => (value === undefined ? [] : [`--${flag}`, value]));
    const { status, stdout, stderr } = await hookstep('train', csvOf(slope), ...words, '--no-early-stop', '--json');
    if (status === 2 && stderr.includes('--if-changed')) throw new RunMismatchError(stderr, 'model');
    return JSON.parse(stdout).globalStep;
  },
};

/** The first call, and what the second has besides its edit. */
const SITUATIONS = {
  paused: [{ hooks: { pause: true } }, {}],
  'finished, with a raised limit': [{}, { steps: 30 }],
  finished: [{}, {}],
  stopped: [{ hooks: { stop: true } }, { hooks: { stop: true } }],
};

const EDITS = {
  nothing: () => ({}),
  'a logger': ({ hooks }) => ({ hooks: { ...hooks, logger: true } }),
  settings: () => ({ rate: 0.01 }),
  'evaluation data': () => ({ evalSlope: 1 }),
  'training data': () => ({ slope: -3 }),
  model: () => ({ activation: 'tanh' }),
};

const MESSAGES = {
  settings: /The settings: .*(learningRate|--learning-rate) was 0.05 and is now 0.01/,
  'evaluation data': /The evaluation data/,
  'training data': /The training data/,
  model: /The model: .*Tanh|--model was dnn and is now linear/,
};

// A row has one outcome for each situation, in their order. After a stop, a plain `train` is a new call.
const SAME = ['resumes', 'resumes', 'reports', 'reports'];
const REFUSED = ['refuses', 'refuses', 'refuses', 'refuses'];
const RULES = {
  fit: {
    nothing: SAME,
    'a logger': SAME,
    settings: ['goes on', 'goes on', 'refuses', 'refuses'],
    'evaluation data': ['resumes', 'resumes', 'refuses', 'refuses'],
    'training data': REFUSED,
    model: REFUSED,
  },
  train: {
    nothing: ['resumes', 'resumes', 'reports', 'goes on'],
    'a logger': ['resumes', 'resumes', 'reports', 'goes on'],
    settings: ['goes on', 'goes on', 'refuses', 'goes on'],
    'training data': ['refuses', 'goes on', 'refuses', 'goes on'],
    model: REFUSED,
  },
  trainAndEvaluate: {
    nothing: SAME,
    'a logger': SAME,
    settings: ['goes on', 'goes on', 'refuses', 'refuses'],
    'evaluation data': ['resumes', 'resumes', 'scores again', 'scores again'],
    'training data': ['refuses', 'goes on', 'refuses', 'refuses'],
    model: REFUSED,
  },
  command: {
    nothing: SAME,
    'a logger': SAME,
    settings: REFUSED,
    'evaluation data': REFUSED,
    'training data': REFUSED,
    model: REFUSED,
  },
};

function copyOf(folder) {
  const copy = scratchFolder();
  cpSync(folder, copy, { recursive: true });
  return copy;
}

const lastScoreIn = async (modelDir) => (await loadCheckpoint(modelDir)).state.evaluations.history.at(-1).metrics.loss;

describe.each(Object.entries(FRONT_ENDS))('%s', (name, call) => {
  test.each(Object.keys(SITUATIONS))('on a run that is %s', async (situation) => {
    const [first, second] = SITUATIONS[situation].map((own) => ({ ...SCRIPT, ...own }));
    const [used, unbroken] = [scratchFolder(), scratchFolder()];
    await call(used, first);
    await call(unbroken, second);
    const [before, unedited] = [await savedIn(used), await savedIn(unbroken)];

    for (const [edit, outcomes] of Object.entries(RULES[name])) {
      const outcome = outcomes[Object.keys(SITUATIONS).indexOf(situation)];
      const [modelDir, logs, cell] = [copyOf(used), captureLogs(), `${edit}: ${outcome}`];
      const reported = await call(modelDir, { ...second, ...EDITS[edit](second) }).catch((error) => error);
      const after = await savedIn(modelDir);
      if (outcome === 'refuses') {
        expect(reported, cell).toBeInstanceOf(RunMismatchError);
        expect(reported.message, cell).toMatch(MESSAGES[edit]);
      } else expect(reported, cell).toBe(after.globalStep);

      if (outcome === 'refuses' || outcome === 'reports') expect(filesIn(modelDir), cell).toEqual(filesIn(used));
      if (outcome === 'reports' && name !== 'command') expect(logs.info.join(), cell).toContain('Nothing was trained');
      if (outcome === 'resumes') expect(after, cell).toEqual(unedited);
      if (outcome === 'goes on') {
        expect(after.globalStep, cell).toBe(second.steps);
        expect(after, cell).not.toEqual(unedited);
        if (edit in MESSAGES) expect(logs.info.join(), cell).toMatch(MESSAGES[edit]);
      }
      if (outcome === 'scores again') {
        expect(after, cell).toEqual(before);
        expect(await lastScoreIn(modelDir), cell).not.toEqual(await lastScoreIn(used));
      }
    }
  });

  test('ifChanged goes on from the weights, or starts afresh and deletes nothing', async () => {
    const [used, fresh, edited] = [scratchFolder(), scratchFolder(), { ...SCRIPT, slope: -3 }];
    await call(used, { ...SCRIPT, hooks: { pause: true } });
    await call(fresh, edited);
    writeFileSync(join(used, 'eval_rows.csv'), "the user's own");

    const continued = copyOf(used);
    // `fit` reads new data from its start, so the broken epoch has more steps.
    const lastStep = name === 'fit' ? 23 : 20;
    expect(await call(continued, { ...edited, ifChanged: 'continue' })).toBe(lastStep);
    expect(await savedIn(continued)).not.toEqual(await savedIn(fresh));
    expect(await call(continued, edited)).toBe(lastStep);

    const restarted = copyOf(used);
    await call(restarted, { ...edited, ifChanged: 'restart' });
    expect(await savedIn(restarted)).toEqual(await savedIn(fresh));
    const { 'eval_rows.csv': usersFile, ...oldRun } = filesIn(used);
    expect(filesIn(join(restarted, 'previous/1'))).toEqual(oldRun);
    expect(filesIn(restarted)['eval_rows.csv']).toBe(usersFile);

    const files = filesIn(restarted);
    await call(restarted, { ...edited, ifChanged: 'restart' });
    expect(filesIn(restarted)).toEqual(files);
  });

  test('a stop no longer applies once its hook is removed', async () => {
    const [modelDir, unbroken] = [scratchFolder(), scratchFolder()];
    expect(await call(modelDir, { ...SCRIPT, hooks: { stop: true, logger: true } })).toBe(10);
    if (name !== 'train') expect(await call(modelDir, { ...SCRIPT, hooks: { stop: true } })).toBe(10);
    await call(modelDir, { ...SCRIPT, hooks: { logger: true } });
    await call(unbroken, SCRIPT);
    expect(await savedIn(modelDir)).toEqual(await savedIn(unbroken));
  });
});
