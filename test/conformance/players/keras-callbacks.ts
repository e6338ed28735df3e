// Plays keras-callbacks.json on the model y = kernel * x.
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { Dataset } from 'hookstep';
import * as keras from 'hookstep/keras';
import type { Departure } from '../harness.js';
import { errorNamed, errorOf } from '../python.js';

const BUILT_INS = { ...keras };

const EVENTS = [...['Train', 'Test', 'Predict'].flatMap((kind) => [kind, `${kind}Batch`]), 'Epoch'].flatMap(
  (subject) => [`on${subject}Begin`, `on${subject}End`],
);

function lineModel(kernel = 0) {
  const dense = tf.layers.dense({ units: 1, useBias: false, inputShape: [1], kernelInitializer: 'zeros' });
  const model = tf.sequential({ layers: [dense] });
  setKernel(model, kernel);
  return model;
}

const kernelOf = (model) => model.getWeights()[0].dataSync()[0];
const setKernel = (model, kernel) => tf.tidy(() => model.setWeights([tf.tensor([[kernel]])]));
const rows = (values) => values?.map((value) => [Number(value)]);
const numbers = (logs) => Object.fromEntries(Object.entries(logs).map(([name, value]) => [name, Number(value)]));

/** Python's `None` is an absent option, and its non-finite numbers are spelt as text. */
const optionsOf = (options = {}) =>
  Object.fromEntries(
    Object.entries(options)
      .filter(([, value]) => value !== null)
      .map(([name, value]) => [name, /^(NaN|-?Infinity)$/.test(value) ? Number(value) : value]),
  );

function recorder({ id, actions = [] }, events) {
  const callback = new keras.Callback();
  for (const event of EVENTS) {
    let calls = 0;
    callback[event] = (...args) => {
      const [index, logs] = /Batch|Epoch/.test(event) ? args : [undefined, args[0]];
      const { epochs, steps } = callback.params;
      events.push({
        callback: id,
        event,
        index,
        logs: { ...logs },
        ...(event === 'onTrainBegin' && { params: { epochs, steps } }),
      });
      calls++;
      for (const action of actions.filter(({ on, call = calls }) => on === event && call === calls)) {
        if (action.do === 'stopTraining') callback.model.stopTraining = true;
        if (action.do === 'addLogs') Object.assign(logs, numbers(action.logs));
        if (action.do === 'throw') throw errorNamed('UserError');
      }
    };
  }
  return callback;
}

function datasetOf({ x, y, batchSize, repeat }) {
  const batches = Dataset.fromArrays({ xs: rows(x), ys: rows(y) }).batch(batchSize);
  return repeat ? batches.repeat() : batches;
}

const METHODS = {
  async fit(model, { data, validationData }, args) {
    const all = { ...args, verbose: 0, validationData: validationData ? datasetOf(validationData) : undefined };
    if (data.repeat) return (await keras.fitDataset(model, datasetOf(data), all)).history;
    return (await keras.fit(model, rows(data.x), rows(data.y), { ...all, batchSize: data.batchSize, shuffle: false }))
      .history;
  },
  evaluate(model, { data }, { steps, ...args }) {
    if (data.repeat) return keras.evaluateDataset(model, datasetOf(data), { ...args, batches: steps });
    return keras.evaluate(model, rows(data.x), rows(data.y), { ...args, steps, batchSize: data.batchSize });
  },
  async predict(model, { data }, args) {
    const predictions = await keras.predict(model, rows(data.x), { ...args, batchSize: data.batchSize });
    return predictions.array().finally(() => predictions.dispose());
  },
};

async function order(given, { engine }) {
  const model = lineModel(given.kernel);
  model.compile({ optimizer: tf.train.sgd(given.learningRate), loss: 'meanSquaredError', metrics: given.metrics });
  const events = [];
  const callbacks = given.callbacks.map((each) => (each.type ? new BUILT_INS[each.type]() : recorder(each, events)));
  let result = null;
  const error = await errorOf(async () => {
    result = await METHODS[given.method](model, given, { ...optionsOf(given.options), callbacks, engine });
  });
  return { events, result, kernel: kernelOf(model), error };
}

function builtIn({ type, options }, folder) {
  const { schedule, filepath, filename, ...rest } = optionsOf(options);
  if (filepath) return new BUILT_INS[type]({ ...rest, filepath: join(folder, 'saves', filepath) });
  if (filename) return new BUILT_INS[type]({ ...rest, filename: join(folder, filename) });
  if (!schedule) return new BUILT_INS[type](rest);
  const { byEpoch, factor, fromEpoch } = schedule;
  return new BUILT_INS[type]({
    ...rest,
    schedule: (epoch, rate) => byEpoch?.[epoch] ?? (epoch >= fromEpoch ? rate * factor : rate),
  });
}

/** Reads back, and then removes, whatever has been saved since it last looked. */
async function takeSaves(folder) {
  const saves = [];
  for (const file of existsSync(folder) ? readdirSync(folder) : []) {
    const path = join(folder, file);
    const isFolder = existsSync(join(path, 'model.json'));
    const model = isFolder ? await keras.loadModel(path) : lineModel();
    if (!isFolder) await keras.loadWeights(model, path);
    saves.push({ file, afterBatches: kernelOf(model) });
    rmSync(path, { recursive: true });
  }
  return saves;
}

async function scriptedFit(model, callbacks, { epochLogs, initialEpoch = 0 }, { given, folder, engine }) {
  const [learningRates, saves] = [[], []];
  const script = {
    onTrainBatchEnd: () => setKernel(model, kernelOf(model) + 1),
    onEpochEnd(epoch, logs) {
      delete logs.loss;
      Object.assign(logs, numbers(epochLogs[epoch - initialEpoch]));
    },
  };
  const look = async () => saves.push(...(await takeSaves(join(folder, 'saves'))));
  const observer = new keras.LambdaCallback({
    onTrainBatchBegin(batch) {
      if (batch === 0) learningRates.push(this.learningRate);
    },
    onTrainBatchEnd: look,
    onEpochEnd: look,
  });
  const zeros = rows(Array(given.batchesPerEpoch).fill(0));
  const { epoch, history } = await keras.fit(model, zeros, zeros, {
    batchSize: 1,
    initialEpoch,
    epochs: initialEpoch + epochLogs.length,
    callbacks: [script, ...callbacks, observer],
    verbose: 0,
    engine,
  });
  const reports = given.callbacks.map(({ type, options }, index) => {
    if (type === 'EarlyStopping')
      return { stoppedEpoch: callbacks[index].stoppedEpoch, bestEpoch: callbacks[index].bestEpoch };
    if (type === 'CSVLogger') return { csv: readFileSync(join(folder, options.filename), 'utf8') };
    return type === 'ModelCheckpoint' ? { saves } : {};
  });
  const finalLearningRate = model.optimizer.learningRate;
  const historyKeys = Object.keys(history).sort();
  return Object.assign(
    { epochs: epoch, kernel: kernelOf(model), learningRates, finalLearningRate, historyKeys },
    ...reports,
  );
}

async function scripted(given, { engine }) {
  const model = lineModel();
  model.compile({ optimizer: tf.train.sgd(given.learningRate), loss: 'meanSquaredError' });
  const folder = mkdtempSync(join(tmpdir(), 'hookstep-keras-'));
  const fits = [];
  const error = await errorOf(async () => {
    const callbacks = given.callbacks.map((each) => builtIn(each, folder));
    for (const each of given.fits) fits.push(await scriptedFit(model, callbacks, each, { given, folder, engine }));
  }).finally(() => rmSync(folder, { recursive: true }));
  return { fits, error };
}

/** The two callbacks of TensorFlow's migration guide, with the bug that keeps the first from ever logging again. */
async function guideCallbacks({ everyNIter, stopStep, batches }, { engine }) {
  const model = lineModel();
  model.compile({ optimizer: tf.train.sgd(0), loss: 'meanSquaredError' });
  const loggedBatches = [];
  let logCount = everyNIter;
  const loggingTensor = {
    onBatchEnd(batch) {
      if (logCount > 0) loggedBatches.push(batch);
      logCount -= logCount > 0 ? 1 : everyNIter;
    },
  };
  const stopAtStep = new keras.LambdaCallback({
    onBatchEnd() {
      if (this.model.optimizer.iterations >= stopStep) this.model.stopTraining = true;
    },
  });
  const ones = rows(Array(batches).fill(1));
  await keras.fit(model, ones, ones, { batchSize: 1, callbacks: [stopAtStep, loggingTensor], verbose: 0, engine });
  return { loggedBatches, iterations: model.optimizer.iterations };
}

export const players = { order, scripted, guideCallbacks };

/** Our logs are each batch's own, with its size, so Keras's running means follow from them. */
function asRunningMeans(result) {
  const totals = new Map();
  for (const event of result.events ?? []) {
    if (event.logs.size === undefined) continue;
    const { batch, size, ...values } = event.logs;
    if (batch !== event.index) throw new Error(`Batch ${event.index} has the logs of batch ${batch}.`);
    const key = `${event.callback} ${event.event}`;
    const sums = batch === 0 ? { size: 0 } : totals.get(key);
    totals.set(key, sums);
    sums.size += size;
    event.logs = {};
    for (const [name, value] of Object.entries(values)) {
      sums[name] = (sums[name] ?? 0) + Number(value) * size;
      const mean = sums[name] / sums.size;
      event.logs[name] = Number.isFinite(mean) ? mean : String(mean);
    }
  }
  return result;
}

const withFit =
  (changes) =>
  ({ fits: [fit] }) => ({ fits: [{ ...fit, ...changes }] });
const missingMetric = { fits: [], error: 'KeyError' };

export const departures: Departure[] = [
  { id: 'D13', rule: asRunningMeans },
  { id: 'D13', case: 'CSVLogger: no validation', expect: withFit({ csv: 'epoch,loss\r\n0,1.5\r\n1,0.5\r\n' }) },
  {
    id: 'D13',
    case: 'CSVLogger: validation on some epochs, late column',
    expect: withFit({ csv: 'epoch,late,loss,val_loss\r\n0,,2.5,\r\n1,1.5,1.5,0.5\r\n2,,0.5,\r\n' }),
  },
  // The bad batch changes no weight, so the validation after it is finite.
  {
    id: 'D6',
    case: 'fit: TerminateOnNaN with NaN',
    expect: ({ events, result }) => ({
      kernel: 0,
      result: { ...result, val_loss: [4] },
      events: events.map((each) => {
        const name = each.event.startsWith('onTest') ? 'loss' : 'val_loss';
        return name in each.logs ? { ...each, logs: { ...each.logs, [name]: 4 } } : each;
      }),
    }),
  },
  { id: 'D6', case: 'fit: TerminateOnNaN with infinity', expect: { kernel: 0 } },
  { id: 'D10', case: 'EarlyStopping: monitored value missing', expect: missingMetric },
  { id: 'D10', case: 'ModelCheckpoint: saveBestOnly with the value missing', expect: missingMetric },
  // Keras 2 agrees that a first NaN is not a best value.
  { id: 'D10', case: 'ModelCheckpoint: saveBestOnly starting with NaN', expect: (_, { keras2 }) => keras2 },
];
