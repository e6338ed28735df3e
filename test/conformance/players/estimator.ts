// Plays the `estimator` and `warmStart` cases of estimator.json.
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import {
  assignAdd,
  BestExporter,
  CheckpointFolder,
  Dataset,
  Estimator,
  FinalExporter,
  globalStep,
  group,
  LatestExporter,
  metrics,
  stopIfHigherHook,
  stopIfLowerHook,
  stopIfNoDecreaseHook,
  stopIfNoIncreaseHook,
  trainAndEvaluate,
  variable,
} from 'hookstep';
import { errorOf, withNonFinite, withoutNone } from '../python.js';

// TensorFlow has a ValueError for each of these.
const ERROR_NAMES = { CheckpointMismatchError: 'ValueError', NotFoundError: 'ValueError', DataError: 'ValueError' };

const EXPORTERS = { LatestExporter, BestExporter, FinalExporter };
const STOPPERS = {
  noDecrease: stopIfNoDecreaseHook,
  noIncrease: stopIfNoIncreaseHook,
  higher: stopIfHigherHook,
  lower: stopIfLowerHook,
};

async function inScratchFolder(body) {
  const folder = mkdtempSync(join(tmpdir(), 'hookstep-case-'));
  try {
    return await body(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

function inputOf({ values, batchSize, repeat }) {
  const batches = Dataset.fromArrays({ features: { x: Float32Array.from(values) } }).batch(batchSize);
  return repeat ? batches.repeat() : batches;
}

/** The cases' model, and what is recorded of the call that is under way. */
class Stage {
  events = [];
  exports = [];
  #stepsRun = 0;

  constructor(given, modelDir, engine) {
    const { clock: readings = [0], specHooks = {}, evalLossByStep } = given;
    const clock = { now: () => readings[Math.min(this.#stepsRun, readings.length - 1)] };
    this.estimator = new Estimator({
      modelDir,
      // The recorded input restarts for every call.
      config: { ...given.config, engine, clock, resumeInput: false },
      modelFn: ({ features: { x }, mode }) => {
        const total = variable('total', () => tf.scalar(0));
        const isScripted = mode === 'eval' && evalLossByStep;
        return {
          loss: isScripted ? tf.tensor1d(evalLossByStep).gather(globalStep().reshape([1])) : x.mean(),
          trainOp: group(assignAdd(total, x.sum()), assignAdd(globalStep(), 1)),
          evalMetrics: { meanX: metrics.mean(x), total: metrics.mean(total) },
          predictions: { shifted: x.add(total), pair: tf.stack([x, x.mul(2)], 1) },
          trainingHooks: this.hooks(specHooks.training),
          trainingChiefHooks: this.hooks(specHooks.trainingChief),
          evaluationHooks: this.hooks(specHooks.evaluation),
          predictionHooks: this.hooks(specHooks.prediction),
        };
      },
    });
  }

  hooks(ids = []) {
    const methods = ['begin', 'afterCreateSession', 'beforeRun', 'afterRun', 'end'];
    const recorder = (id) => methods.map((method) => [method, () => void this.events.push(`${id}.${method}`)]);
    return ids.map((id) => Object.fromEntries(recorder(id)));
  }

  training({ hooks, earlyStopping, maxSteps }) {
    const stoppers = earlyStopping ? [STOPPERS[earlyStopping.type](withoutNone(earlyStopping.options))] : [];
    return {
      maxSteps: maxSteps ?? undefined,
      hooks: [{ afterRun: () => this.#stepsRun++ }, ...this.hooks(hooks), ...stoppers],
      savingListeners: [{ afterSave: (_session, step) => void this.events.push(`saved:${step}`) }],
    };
  }

  exporter({ type, name }) {
    const exporter = type === 'custom' ? { name, export: ({ exportDir }) => exportDir } : new EXPORTERS[type]({ name });
    const exportUnseen = exporter.export.bind(exporter);
    exporter.export = async (context) => {
      const path = await exportUnseen(context);
      const { checkpoint, isTheFinalExport } = context;
      this.exports.push({ name, step: checkpoint.globalStep, isTheFinalExport, exported: path !== undefined });
      this.events.push(`export:${name}`);
      return path;
    };
    return exporter;
  }
}

const CALLS = {
  async train(stage, call) {
    await stage.estimator.train(inputOf(call.input), { ...stage.training(call), steps: call.steps });
  },

  async evaluate(stage, { input, steps, name, checkpointStep, hooks }) {
    const { estimator } = stage;
    const options = { steps, name, checkpoint: checkpointStep, hooks: stage.hooks(hooks) };
    const scores = await estimator.evaluate(inputOf(input), options);
    stage.events.push(`evaluated:${scores.global_step}`);
    return { metrics: scores, evalDir: relative(estimator.modelDir, estimator.evalDir(name)) };
  },

  async predict(stage, { input, predictKeys, yieldSingleExamples, checkpointStep, hooks }) {
    const options = { predictKeys, yieldSingleExamples, checkpoint: checkpointStep, hooks: stage.hooks(hooks) };
    const predictions = [];
    for await (const row of stage.estimator.predict(inputOf(input), options)) predictions.push(row);
    return { predictions };
  },

  async trainAndEvaluate(stage, { trainSpec, evalSpec }) {
    // TensorFlow ignores `startDelaySecs` outside a cluster.
    const { input, steps, throttleSecs, hooks, exporters = [] } = withoutNone(evalSpec);
    const result = await trainAndEvaluate(stage.estimator, {
      train: { input: inputOf(trainSpec.input), ...stage.training(withoutNone(trainSpec)) },
      eval: {
        input: inputOf(input),
        steps,
        throttleSecs,
        hooks: stage.hooks(hooks),
        exporters: exporters.map((each) => stage.exporter(each)),
      },
      listeners: [{ afterEvaluation: ({ globalStep: step }) => stage.events.push(`evaluated:${step}`) }],
    });
    return { metrics: result.metrics, exports: stage.exports };
  },
};

const playEstimator = (given, { engine }) =>
  inScratchFolder(async (modelDir) => {
    const stage = new Stage(withNonFinite(given), modelDir, engine);
    const folder = new CheckpointFolder(modelDir);
    const calls = [];
    for (const call of withNonFinite(given.calls)) {
      Object.assign(stage, { events: [], exports: [] });
      let results: object | undefined;
      const error = await errorOf(async () => {
        results = await CALLS[call.op](stage, withoutNone(call));
      }, ERROR_NAMES);
      const latest = await folder.loadLatest();
      const total = latest?.variables.get('total').value.data[0];
      const latestCheckpoint = latest ? { globalStep: latest.globalStep, total } : null;
      calls.push({ error, ...results, events: stage.events, latestCheckpoint, keptCheckpoints: await folder.steps() });
    }
    stage.estimator.dispose();
    return { calls };
  });

/** A model function whose step adds 1 to every element of `variables`. */
const incrementing =
  (variables) =>
  ({ features }) => {
    const made = variables.map(({ name, value, trainable }) => variable(name, () => tf.tensor(value), { trainable }));
    const updates = made.map((each) => assignAdd(each, tf.onesLike(each)));
    return { loss: features.x.mean(), trainOp: group(...updates, assignAdd(globalStep(), 1)) };
  };

const playWarmStart = (given, { engine }) =>
  inScratchFolder(async (folder) => {
    const input = inputOf({ values: [1], batchSize: 1, repeat: true });
    const config = { engine };
    const source = new Estimator({ modelDir: join(folder, 'source'), config, modelFn: incrementing(given.source) });
    await source.train(input, { steps: given.sourceSteps });
    source.dispose();
    const states = [];
    const error = await errorOf(async () => {
      const warmStartFrom = { ckptToInitializeFrom: source.modelDir, ...withoutNone(given.settings) };
      const modelFn = incrementing(given.target);
      const target = new Estimator({ modelDir: join(folder, 'target'), config, modelFn, warmStartFrom });
      for (const steps of given.trainSteps) {
        await target.train(input, { steps });
        const state = {};
        for (const name of await target.getVariableNames()) state[name] = await target.getVariableValue(name);
        states.push(state);
      }
      target.dispose();
    }, ERROR_NAMES);
    return { states, error };
  });

export const players = { estimator: playEstimator, warmStart: playWarmStart };

/** The recording with some keys of some calls replaced, by the call's index. A key set to `undefined` is removed. */
const changing = (changes) => (recorded) => ({
  calls: recorded.calls.map((call, index) => {
    const change = changes[index];
    return { ...call, ...(typeof change === 'function' ? change(call) : change) };
  }),
});

const withScores =
  (scores) =>
  ({ metrics: recorded }) => ({ metrics: { ...recorded, ...scores } });

const withExports =
  (change) =>
  ({ exports }) => ({ exports: exports.map((each) => ({ ...each, ...change(each) })) });

const refused = { error: 'ValueError', events: [], metrics: undefined, evalDir: undefined, predictions: undefined };

/**
 * TensorFlow's saver is the first hook, and evaluates from within. Here the hooks' `afterRun` (or `afterCreateSession`)
 * comes first, then the evaluation with its exports, and the save last.
 */
function inBoundaryOrder(events) {
  const ordered = [];
  for (let at = 0; at < events.length; ) {
    const takeWhile = (pattern) => {
      const start = at;
      while (pattern.test(events[at] ?? '')) at++;
      return events.slice(start, at);
    };
    const event = events[at++];
    if (event.startsWith('saved:')) {
      // In these cases the evaluation's hook is E.
      const evaluation = takeWhile(/^(modelFn:|E\.|evaluated:|export:)/);
      ordered.push(...takeWhile(/\.(afterRun|afterCreateSession)$/), ...evaluation);
    }
    ordered.push(event);
  }
  return ordered;
}

const reordered = ({ calls }) => ({ calls: calls.map((call) => ({ ...call, events: inBoundaryOrder(call.events) })) });

const casesWithBoundaryWork = JSON.parse(readFileSync(new URL('../cases/estimator.json', import.meta.url), 'utf8'))
  .map(({ name }) => name)
  .filter((name) => name.startsWith('trainAndEvaluate') || name === 'train: order of user and spec hooks');

const evaluatedAndSaved = (...steps) => steps.flatMap((step) => [`evaluated:${step}`, `saved:${step}`]);

export const departures = [
  {
    id: 'D16',
    rule(result) {
      for (const call of result.calls ?? []) call.events = call.events.filter((event) => !event.startsWith('modelFn:'));
      return result;
    },
  },
  ...casesWithBoundaryWork.map((name) => ({ id: 'D8', case: name, expect: reordered })),
  {
    id: 'D6',
    case: 'train: NaN loss',
    expect: changing([
      { events: ['saved:0', 'saved:2'], latestCheckpoint: { globalStep: 2, total: 3 }, keptCheckpoints: [0, 2] },
    ]),
  },
  {
    id: 'D7',
    case: 'evaluate: ragged last batch, steps, name',
    expect: changing({ 1: withScores({ loss: 4 }), 3: withScores({ loss: 4 }) }),
  },
  { id: 'D7', case: 'evaluate: without a checkpoint', expect: changing([refused]) },
  { id: 'D7', case: 'evaluate: empty input', expect: changing({ 1: refused }) },
  { id: 'D7', case: 'predict: without a checkpoint, hook order', expect: changing([refused]) },
  {
    id: 'D7',
    case: 'trainAndEvaluate: evaluation stops at 100 batches by default',
    expect: changing([withScores({ loss: 1, meanX: 1 })]),
  },
  {
    id: 'D8',
    case: 'trainAndEvaluate: default throttle',
    expect: changing([{ events: ['saved:0', ...evaluatedAndSaved(2, 4, 6, 8, 9)] }]),
  },
  {
    id: 'D8',
    case: 'trainAndEvaluate: checkpoints by time',
    expect: changing([{ events: ['saved:0', 'saved:3', 'saved:6', ...evaluatedAndSaved(8)] }]),
  },
  {
    id: 'D8',
    case: 'trainAndEvaluate: resumed, then already finished',
    expect: (recorded) => changing({ 2: { metrics: recorded.calls[1].metrics } })(recorded),
  },
  ...[
    ['trainAndEvaluate: input ends before maxSteps', 3],
    ['trainAndEvaluate: no maxSteps', 3],
    ['trainAndEvaluate: early stopping', 8],
  ].map(([name, lastStep]) => ({
    id: 'D9',
    case: name,
    expect: changing([withExports(({ step }) => step === lastStep && { isTheFinalExport: true, exported: true })]),
  })),
  {
    id: 'D9',
    case: 'trainAndEvaluate: best exporter in a second call',
    expect: changing({ 1: withExports(({ step }) => step === 3 && { exported: false }) }),
  },
  { id: 'D11', case: 'warm start: pattern matches from the start', expect: { states: [], error: 'ValueError' } },
  {
    id: 'D11',
    case: 'warm start: list matching everything takes the global step',
    expect: ({ states }) => ({ states: states.map((state) => ({ ...state, global_step: 1 })) }),
  },
];
