// Evaluating and predicting: the training loop again, on a checkpoint's weights in a workspace of their own.
// Neither needs a training session, so a process that only evaluates uses the same code.
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import type { Input } from '../data/batch.js';
import { checkRowForEachExample, type PredictedTensor, toLists, toRows } from '../exports/predictions.js';
import { EvaluationTotalsHook } from '../hooks/evaluation-totals-hook.js';
import { InvalidArgumentError, OutOfRangeError } from '../runtime/errors.js';
import { Value } from '../runtime/value.js';
import { GLOBAL_STEP } from '../runtime/variables.js';
import { listNames } from '../runtime/wording.js';
import type { Evaluation } from '../session/hook.js';
import { InputFeed } from '../session/input-feed.js';
import { Loop } from '../session/loop.js';
import type { SessionParts } from '../session/parts.js';
import { RunSinks } from '../sinks/run-sinks.js';
import { outcomeOf } from '../sinks/sink.js';
import type { Core } from './core.js';
import { createHooks, type EstimatorHooks } from './hook-lists.js';
import { sampleOf } from './inputs.js';

export const DEFAULT_EVALUATION_NAME = 'eval';

/** Weights that come from elsewhere are no reason to make a temporary folder. */
const existingModelDir = (core: Core): string | undefined => (core.hasFolder ? core.modelDir : undefined);

function sharedParts(core: Core, checkpoint: Checkpoint) {
  const weights = checkpoint.forInference();
  const { seed, clock } = core.config;
  return {
    restore: async () => weights,
    takesBatchOnEveryRun: true,
    modelDir: existingModelDir(core),
    seed,
    clock,
  } satisfies Partial<SessionParts>;
}

export interface EvaluationRequest {
  readonly name: string;
  readonly input: Input;
  readonly checkpoint: Checkpoint;
  readonly steps: number | undefined;
  readonly hooks: EstimatorHooks | undefined;
}

export function checkEnds({ name, input, steps }: Pick<EvaluationRequest, 'name' | 'input' | 'steps'>): void {
  if (!input.endless || steps !== undefined) return;
  throw new InvalidArgumentError(`The input of the evaluation "${name}" never ends. Give "steps", or drop repeat().`);
}

/** Hooks log to `sinks`. Logging the result is the caller's business. */
export async function evaluateCheckpoint(core: Core, request: EvaluationRequest, sinks: RunSinks): Promise<Evaluation> {
  checkEnds(request);
  const { name, checkpoint, steps } = request;
  const input = new InputFeed(request.input);
  const workspace = await core.workspaces.borrow();
  try {
    const graph = core.model.graphFor('eval', await sampleOf(input, `The input of the evaluation "${name}"`));
    const { loss, evalMetrics: metrics = {}, evaluationHooks } = graph.outputs;
    const totals = new EvaluationTotalsHook({ loss, metrics, steps });
    const loop = await Loop.open({
      ...sharedParts(core, checkpoint),
      mode: 'eval',
      graph,
      workspace,
      input,
      hooks: [totals, ...createHooks(core.estimator, request.hooks, evaluationHooks)],
      tensors: totals.running,
      writer: sinks.evaluationWriter(name),
    });
    await loop.runToEnd([totals.fetches, graph.outputs.stateUpdates]);
    const { globalStep } = checkpoint;
    return {
      name,
      globalStep,
      metrics: { ...totals.results(), [GLOBAL_STEP]: globalStep },
      directions: totals.directions,
    };
  } finally {
    core.workspaces.giveBack(workspace);
    await input.close();
  }
}

/** An evaluation off any schedule. It is logged with the training that is under way, if any, and reaches no hook of it. */
export async function evaluateAndLog(core: Core, request: EvaluationRequest): Promise<Evaluation> {
  const evaluateWith = async (sinks: RunSinks): Promise<Evaluation> => {
    const evaluation = await evaluateCheckpoint(core, request, sinks);
    sinks.evaluation(evaluation);
    return evaluation;
  };
  if (core.training) return evaluateWith(core.training.sinks);
  return withEvaluationSinks(core, request.checkpoint.globalStep, evaluateWith);
}

/** The model folder's sinks and the config's, for evaluating where nothing trains. */
export async function withEvaluationSinks<Result>(
  core: Core,
  globalStep: number,
  body: (sinks: RunSinks) => Promise<Result>,
): Promise<Result> {
  const sinks = new RunSinks({ modelDir: existingModelDir(core), sinks: core.config.sinks });
  let failure: unknown;
  try {
    sinks.open({ mode: 'eval', globalStep });
    return await body(sinks);
  } catch (error) {
    failure = error;
    throw error;
  } finally {
    await sinks.close(outcomeOf(failure));
  }
}

export interface PredictionRequest {
  readonly input: Input;
  readonly checkpoint: Checkpoint;
  readonly hooks: EstimatorHooks | undefined;
  readonly predictKeys: readonly string[] | undefined;
  readonly yieldSingleExamples: boolean;
}

/** As in TensorFlow, a key that the model lacks is passed over, as long as it has one of them. */
function choose(all: readonly PredictedTensor[], keys: readonly string[] | undefined): readonly PredictedTensor[] {
  const chosen = keys ? all.filter(({ key }) => key !== undefined && keys.includes(key)) : all;
  if (chosen.length > 0) return chosen;
  const known = all[0]!.key === undefined ? 'one tensor, with no name' : listNames(all.map(({ key }) => key!));
  throw new InvalidArgumentError(`predict: "predictKeys" has ${listNames(keys!)}, but the model predicts ${known}.`);
}

export async function* predictFrom(core: Core, request: PredictionRequest): AsyncGenerator<unknown, void> {
  const input = new InputFeed(request.input);
  const workspace = await core.workspaces.borrow();
  let loop: Loop | undefined;
  try {
    const sample = await input.sample();
    if (!sample) return;
    const graph = core.model.graphFor('predict', sample);
    const outputs = choose(graph.outputs.predictions, request.predictKeys);
    const fetches = outputs.map(({ tensor }) => tensor);
    const hooks = createHooks(core.estimator, request.hooks, graph.outputs.predictionHooks);
    loop = await Loop.open({
      ...sharedParts(core, request.checkpoint),
      mode: 'predict',
      // A retry would go on with the next batch, and the rows would no longer line up with the input.
      maxRecoveries: 0,
      graph,
      workspace,
      input,
      hooks,
    });
    while (!loop.shouldStop()) {
      const [results]: readonly [(number | Value)[], unknown] = await loop.run([fetches, graph.outputs.stateUpdates]);
      const values = results.map((result) => (typeof result === 'number' ? Value.scalar(result) : result));
      if (!request.yieldSingleExamples) {
        yield toLists(outputs, values);
        continue;
      }
      const { batchSize } = loop.context;
      for (const [place, { shape }] of values.entries()) checkRowForEachExample(outputs[place]!, shape, batchSize);
      for (const row of toRows(outputs, values, batchSize)) yield row;
    }
  } catch (error) {
    await loop?.close(error);
    if (!(error instanceof OutOfRangeError)) throw error;
  } finally {
    // Also when the caller stops reading, which is a clean finish.
    await (loop ?? input).close().finally(() => core.workspaces.giveBack(workspace));
  }
}
