// One pass of a model over data without training: an evaluation, a validation or a prediction.
import type * as tf from '@tensorflow/tfjs';
import type { Batch } from '../data/batch.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import { whenReady } from '../runtime/promises.js';
import type { Value } from '../runtime/value.js';
import type { Fetches } from '../session/fetch.js';
import type { Hook, HookOrFactory } from '../session/hook.js';
import { InputFeed } from '../session/input-feed.js';
import { Loop } from '../session/loop.js';
import type { StepGraph } from '../session/step-graph.js';
import { coreOf } from '../trace/stock/model.js';
import type { UpdateOp } from '../trace/trace.js';
import type { CallbackList } from './callback-list.js';
import { type Batches, emptyError } from './data/batches.js';
import { emptyLogs, type Logs } from './events.js';
import { type CallbackParams, NO_PARAMS } from './host.js';
import { type EngineArgs, ModelRuntime } from './model/model-runtime.js';
import { type AddedMetrics, predictStep, testStep } from './model/steps.js';
import { type BatchResults, Tally } from './model/tally.js';

export interface LimitedBatches {
  readonly batches: Batches;
  /** The most batches to read. */
  readonly limit: number | undefined;
}

export interface Pass extends LimitedBatches, EngineArgs {
  readonly callbacks: CallbackList;
  /** Absent for a validation, whose callbacks belong to the training around it. */
  readonly params?: Partial<CallbackParams>;
  readonly hooks?: readonly HookOrFactory[];
}

/** What differs between testing and predicting. */
interface Task {
  readonly graph: StepGraph<{ readonly update: UpdateOp }>;
  readonly fetches: Fetches;
  readonly metrics: readonly string[];
  begin(): unknown;
  beginBatch(batch: number): unknown;
  endBatch(batch: number, results: never, size: number): unknown;
  end(): unknown;
}

export async function testPass(model: tf.LayersModel, pass: Pass, metrics: AddedMetrics = {}): Promise<Logs> {
  const { callbacks } = pass;
  const [onBegin, onEnd] = [callbacks.emitter('onTestBatchBegin'), callbacks.emitter('onTestBatchEnd')];
  let logs = emptyLogs();
  await runPass(model, 'eval', pass, (runtime, sample) => {
    const dependencies = [coreOf(model).lossFunctions, ...Object.entries(metrics).flat()];
    const graph = runtime.graphOf('test', dependencies, (columns) => testStep(model, columns, metrics), sample);
    const tally = new Tally(graph.outputs.reports);
    return {
      graph,
      fetches: tally.fetches,
      metrics: tally.names,
      begin: () => callbacks.emit('onTestBegin', emptyLogs()),
      beginBatch: (batch) => onBegin?.(batch, emptyLogs()),
      endBatch(batch, results: BatchResults, size) {
        tally.add(results, size);
        return onEnd?.(batch, tally.batchLogs(results, batch, size));
      },
      end() {
        logs = tally.logs();
        return callbacks.emit('onTestEnd', { ...logs });
      },
    };
  });
  return logs;
}

/** Gives each batch's outputs. */
export async function predictPass(model: tf.LayersModel, pass: Pass): Promise<Value[][]> {
  const { callbacks } = pass;
  const [onBegin, onEnd] = [callbacks.emitter('onPredictBatchBegin'), callbacks.emitter('onPredictBatchEnd')];
  const batches: Value[][] = [];
  await runPass(model, 'predict', pass, (runtime, sample) => {
    const graph = runtime.graphOf('predict', [coreOf(model)], (columns) => predictStep(model, columns), sample);
    return {
      graph,
      fetches: graph.outputs.predictions,
      metrics: [],
      begin: () => callbacks.emit('onPredictBegin', emptyLogs()),
      beginBatch: (batch) => onBegin?.(batch, emptyLogs()),
      endBatch(batch, outputs: Value[]) {
        batches.push(outputs);
        return onEnd?.(batch, { outputs: outputs.length === 1 ? outputs[0]! : outputs });
      },
      end: () => callbacks.emit('onPredictEnd', emptyLogs()),
    };
  });
  return batches;
}

/** Refuses batches without end and without a limit. `option` is the one that would set it. */
export function limited(batches: Batches, limit: number | undefined, option: string): LimitedBatches {
  if (!batches.endless || limit !== undefined) return { batches, limit };
  throw new InvalidArgumentError(
    `There is no end to ${batches.source}. Say how many batches to read with "${option}".`,
  );
}

async function runPass(
  model: tf.LayersModel,
  mode: 'eval' | 'predict',
  pass: Pass,
  plan: (runtime: ModelRuntime, sample: Batch) => Task,
): Promise<void> {
  const input = new InputFeed(pass.batches);
  try {
    const sample = await input.peek();
    if (!sample) throw emptyError(pass.batches);
    const runtime = ModelRuntime.of(model);
    const task = plan(runtime, sample);
    const { graph } = task;
    const hooks = [passHook(model, pass, task, input), ...(pass.hooks ?? [])];
    await runtime.use(pass, async (workspace) => {
      const loop = await Loop.open({ graph, workspace, input, takesBatchOnEveryRun: true, hooks, mode });
      await loop.runToEnd(graph.outputs.update);
    });
  } finally {
    await input.close();
  }
}

/** It stops the loop after the last batch, so that no batch begins that is not there. */
function passHook(model: tf.LayersModel, pass: Pass, task: Task, input: InputFeed): Hook {
  const { batches, limit = Number.POSITIVE_INFINITY, callbacks, params } = pass;
  const last = Math.min(limit, batches.count ?? limit);
  const request = { fetches: task.fetches };
  let batch = 0;
  return {
    name: 'callbacks',
    afterCreateSession(session) {
      if (params) {
        const known = { epochs: 1, steps: Number.isFinite(last) ? last : null, metrics: task.metrics };
        callbacks.attach({ model, session, epoch: 0, directions: {}, params: { ...NO_PARAMS, ...known, ...params } });
      }
      return task.begin();
    },
    beforeRun: () => whenReady(task.beginBatch(batch), () => request),
    afterRun: ({ batchSize }, { results }) => task.endBatch(batch++, results as never, batchSize),
    betweenRuns({ requestStop }) {
      const hasMore = batches.isCountExact ? batch < last : batch < limit && input.peek();
      return whenReady<unknown, void>(hasMore, (more) => {
        if (!more) requestStop({ kind: batch < limit ? 'endOfInput' : 'maxSteps', message: `read ${batch} batches` });
      });
    },
    end: () => task.end(),
    close: (error) => params && callbacks.close(error),
  };
}
