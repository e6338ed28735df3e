// One pass of a model over data without training: an evaluation, a validation or a prediction.
import type * as tf from '@tensorflow/tfjs';
import type { Batch } from '../data/batch.js';
import { type BatchResults, Tally } from '../metrics/tally.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import { type MaybePromise, whenReady } from '../runtime/promises.js';
import type { Value } from '../runtime/value.js';
import type { HookOrFactory, RunArgs, RunContext } from '../session/hook.js';
import { InputFeed } from '../session/input-feed.js';
import { Loop } from '../session/loop.js';
import { StepChecks } from '../session/step-checks.js';
import type { StepGraph } from '../session/step-graph.js';
import { CallbackDriver, EVENTS } from './callback-driver.js';
import type { CallbackList } from './callback-list.js';
import { type Batches, emptyError } from './data/batches.js';
import { type CallbackParams, type Logs, NO_PARAMS, type PredictLogs } from './events.js';
import { predictGraph, testGraph } from './model/graphs.js';
import { type EngineArgs, ModelRuntime } from './model/model-runtime.js';
import type { AddedMetrics, PredictStep, TestStep } from './model/steps.js';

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
  readonly seed?: number | undefined;
}

export async function testPass(model: tf.LayersModel, pass: Pass, metrics: AddedMetrics = {}): Promise<Tally> {
  const { tally } = await runPass(model, 'eval', pass, (sample) => testGraph(model, sample, metrics));
  return tally;
}

/** Returns each batch's outputs. */
export async function predictPass(model: tf.LayersModel, pass: Pass): Promise<Value[][]> {
  const { outputs } = await runPass(model, 'predict', pass, (sample) => predictGraph(model, sample));
  return outputs;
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
  graphFor: (sample: Batch) => StepGraph<TestStep | PredictStep>,
): Promise<PassHook> {
  const input = new InputFeed(pass.batches);
  try {
    const sample = await input.peek();
    if (!sample) throw emptyError(pass.batches);
    const runtime = ModelRuntime.of(model);
    const graph = graphFor(sample);
    const driver = new PassHook(model, pass, graph.outputs, input);
    await runtime.use(pass, async (workspace) => {
      const hooks = [driver, ...(pass.hooks ?? [])];
      const hasListeners = hooks.length > 1 || pass.callbacks.listensTo(...EVENTS[mode]);
      const checks = hasListeners ? new StepChecks(graph.traced, { hasListeners }) : undefined;
      const parts = { graph, workspace, input, takesBatchOnEveryRun: true, hooks, mode, seed: pass.seed, checks };
      await Loop.runToEnd(parts, graph.outputs.update);
    });
    return driver;
  } finally {
    await input.close();
  }
}

/** Stops the loop after the last batch, so that no begin event is raised for a batch that does not exist. */
class PassHook extends CallbackDriver {
  readonly name = 'callbacks';
  readonly params: CallbackParams;
  readonly directions = {};
  readonly rate = undefined;
  readonly tally: Tally;
  /** Each batch's predictions. */
  readonly outputs: Value[][] = [];
  readonly #request: RunArgs;
  readonly #limit: number;

  constructor(
    readonly model: tf.LayersModel,
    private readonly pass: Pass,
    step: TestStep | PredictStep,
    private readonly input: InputFeed,
  ) {
    super(pass.callbacks, pass.params === undefined);
    this.tally = new Tally('reports' in step ? step.reports : []);
    this.#request = { fetches: 'reports' in step ? this.tally.fetches : step.predictions };
    this.#limit = pass.limit ?? Number.POSITIVE_INFINITY;
    const last = Math.min(this.#limit, pass.batches.count ?? this.#limit);
    const known = { epochs: 1, steps: Number.isFinite(last) ? last : null, metrics: this.tally.names };
    this.params = { ...NO_PARAMS, ...known, ...pass.params };
  }

  betweenRuns({ requestStop }: RunContext): MaybePromise<void> {
    const { batch } = this;
    const { isCountExact, count } = this.pass.batches;
    const hasMore = batch < this.#limit && (isCountExact ? batch < count! : this.input.peek());
    return whenReady<unknown, void>(hasMore, (more) => {
      if (!more)
        requestStop({ kind: batch < this.#limit ? 'endOfInput' : 'maxSteps', message: `read ${batch} batches` });
    });
  }

  protected request(): RunArgs {
    return this.#request;
  }

  protected record(results: never, batch: number, size: number, wanted: boolean): Logs | PredictLogs | undefined {
    if (this.session.mode === 'eval') return this.tallyBatch(results as BatchResults, batch, size, wanted);
    const outputs: Value[] = results;
    this.outputs.push(outputs);
    return { outputs: outputs.length === 1 ? outputs[0]! : outputs };
  }
}
