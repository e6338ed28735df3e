// Evaluating and predicting: both run the same loop as training, on a checkpoint's weights in a workspace of their own.
// Neither needs a training session, so a process that only evaluates uses the same code.
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import type { Batch, Input } from '../data/batch.js';
import { checkRowForEachExample, type PredictedTensor, toLists, toRows } from '../exports/predictions.js';
import { type BatchResults, Tally } from '../metrics/tally.js';
import { InvalidArgumentError, OutOfRangeError } from '../runtime/errors.js';
import { Value } from '../runtime/value.js';
import { GLOBAL_STEP } from '../runtime/variables.js';
import { listNames } from '../runtime/wording.js';
import { computed } from '../session/fetch.js';
import type { Evaluation, Hook } from '../session/hook.js';
import { InputFeed } from '../session/input-feed.js';
import { Loop, type LoopParts } from '../session/loop.js';
import { StepChecks } from '../session/step-checks.js';
import type { StepGraph } from '../session/step-graph.js';
import { RunSinks } from '../sinks/run-sinks.js';
import { outcomeOf } from '../sinks/sink.js';
import type { Checkpoints } from './checkpoints.js';
import type { GivenHooks, HookMaker } from './hook-lists.js';
import { checkSample } from './inputs.js';
import type { Model, ModelOutputs } from './model.js';
import type { RunConfig } from './run-config.js';
import { trainingRecordOf } from './training-record-hook.js';
import { checkVocabularies } from './vocabularies.js';
import type { Workspaces } from './workspaces.js';

export const DEFAULT_EVALUATION_NAME = 'eval';

interface Request {
  readonly input: Input;
  readonly checkpoint: Checkpoint;
  readonly hooks: GivenHooks | undefined;
}

interface EvaluationRequest extends Request {
  readonly name: string;
  readonly steps: number | undefined;
}

/** The matrices are for the caller of `evaluate` alone. They are not logged or recorded. */
export type Evaluated = { readonly evaluation: Evaluation; readonly matrices: Record<string, number[][]> };

interface PredictionRequest extends Request {
  readonly predictKeys: readonly string[] | undefined;
  readonly yieldSingleExamples: boolean;
  readonly seed: number;
}

export function checkEnds({ name, input, steps }: Pick<EvaluationRequest, 'name' | 'input' | 'steps'>): void {
  if (!input.endless || steps !== undefined) return;
  throw new InvalidArgumentError(`The input of the evaluation "${name}" never ends. Give "steps", or drop repeat().`);
}

/** It goes first in the list, so that the other hooks see totals that include the current batch. */
function totalsHook(tally: Tally, steps: number | undefined): Hook {
  const request = { fetches: tally.fetches };
  let batches = 0;
  return {
    name: 'EvaluationTotalsHook',
    beforeRun: () => request,
    afterRun({ batchSize, requestStop }, { results }) {
      tally.add(results as BatchResults, batchSize);
      if (++batches === steps) requestStop({ kind: 'maxSteps', message: `evaluated ${batches} batches` });
    },
  };
}

/** As in TensorFlow, a key that the model lacks is ignored, as long as it has one of them. */
function choose(all: readonly PredictedTensor[], keys: readonly string[] | undefined): readonly PredictedTensor[] {
  const chosen = keys ? all.filter(({ key }) => key !== undefined && keys.includes(key)) : all;
  if (chosen.length > 0) return chosen;
  const known = all[0]!.key === undefined ? 'one tensor, with no name' : listNames(all.map(({ key }) => key!));
  throw new InvalidArgumentError(`predict: "predictKeys" has ${listNames(keys!)}, but the model predicts ${known}.`);
}

/** Only a hook can change a value in the middle of a pass. */
function checksFor({ traced }: StepGraph, hooks: readonly object[]): StepChecks | undefined {
  return hooks.length > 0 ? new StepChecks(traced, { hasListeners: true }) : undefined;
}

interface InferenceParts {
  readonly model: Model;
  readonly config: RunConfig;
  readonly checkpoints: Checkpoints;
  readonly workspaces: Workspaces;
  readonly makeHooks: HookMaker;
}

export class Inference {
  constructor(private readonly parts: InferenceParts) {}

  /** Hooks log to the sinks that `getSinks` returns once the checkpoint is accepted. The result is not logged. */
  async evaluate(request: EvaluationRequest, getSinks: () => RunSinks): Promise<Evaluated> {
    checkEnds(request);
    const { workspaces, makeHooks } = this.parts;
    const { name, checkpoint, steps } = request;
    const input = new InputFeed(request.input);
    const workspace = await workspaces.borrow();
    try {
      const sample = checkSample(await input.sample(), `The input of the evaluation "${name}"`);
      const graph = this.#graphFor('eval', sample, checkpoint);
      const { loss, evalMetrics = {}, evaluationHooks, stateUpdates } = graph.outputs;
      const metrics = Object.entries(evalMetrics).map(([key, value]) => ({
        name: key,
        value,
        direction: value.direction,
      }));
      const tally = new Tally([{ name: 'loss', value: loss!, direction: 'decrease' }, ...metrics]);
      const hooks = makeHooks(request.hooks, evaluationHooks);
      const parts: LoopParts = {
        ...this.#sharedParts(checkpoint),
        mode: 'eval',
        graph,
        workspace,
        input,
        hooks: [totalsHook(tally, steps), ...hooks],
        checks: checksFor(graph, hooks),
        // Fetching a running result reads no batch, so it is still there when the input has ended.
        tensors: Object.fromEntries(tally.names.map((key, index) => [key, computed([], () => tally.result(index))])),
        writer: getSinks().evaluationWriter(name),
      };
      await Loop.runToEnd(parts, [tally.fetches, stateUpdates]);
      const { globalStep } = checkpoint;
      const scores = { ...tally.results(), [GLOBAL_STEP]: globalStep };
      return {
        evaluation: { name, globalStep, metrics: scores, directions: tally.directions },
        matrices: tally.matrices(),
      };
    } finally {
      workspaces.giveBack(workspace);
      await input.close();
    }
  }

  /** Runs an unscheduled evaluation. If training is under way, the result goes to its sinks but not to its hooks. */
  evaluateAndLog(request: EvaluationRequest): Promise<Evaluated> {
    const evaluateWith = async (getSinks: () => RunSinks): Promise<Evaluated> => {
      const evaluated = await this.evaluate(request, getSinks);
      getSinks().evaluation(evaluated.evaluation);
      return evaluated;
    };
    const { trainingSinks } = this.parts.checkpoints;
    return trainingSinks
      ? evaluateWith(() => trainingSinks)
      : this.withSinks(request.checkpoint.globalStep, evaluateWith);
  }

  /**
   * Gives `body` the sinks of the model folder and the config, for evaluating outside training. They open on first use.
   */
  async withSinks<Result>(globalStep: number, body: (getSinks: () => RunSinks) => Promise<Result>): Promise<Result> {
    const { checkpoints, config } = this.parts;
    const sinks = new RunSinks({ modelDir: checkpoints.existingFolder?.modelDir, sinks: config.sinks });
    let failure: unknown;
    try {
      return await body(() => {
        sinks.open({ mode: 'eval', globalStep });
        return sinks;
      });
    } catch (error) {
      failure = error;
      throw error;
    } finally {
      await sinks.close(outcomeOf(failure));
    }
  }

  async *predict(request: PredictionRequest): AsyncGenerator<unknown, void> {
    const { workspaces, makeHooks } = this.parts;
    const input = new InputFeed(request.input);
    const workspace = await workspaces.borrow();
    let loop: Loop | undefined;
    try {
      const sample = await input.sample();
      if (!sample) return;
      const graph = this.#graphFor('predict', sample, request.checkpoint);
      const outputs = choose(graph.outputs.predictions, request.predictKeys);
      const fetches = outputs.map(({ tensor }) => tensor);
      const hooks = makeHooks(request.hooks, graph.outputs.predictionHooks);
      loop = await Loop.open({
        ...this.#sharedParts(request.checkpoint),
        mode: 'predict',
        seed: request.seed,
        checks: checksFor(graph, hooks),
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
        const { batchSize } = loop;
        for (const [index, { shape }] of values.entries()) checkRowForEachExample(outputs[index]!, shape, batchSize);
        for (const row of toRows(outputs, values, batchSize)) yield row;
      }
    } catch (error) {
      await loop?.close(error);
      if (!(error instanceof OutOfRangeError)) throw error;
    } finally {
      // This also runs when the caller stops iterating, which is a clean finish.
      await (loop ?? input).close().finally(() => workspaces.giveBack(workspace));
    }
  }

  #graphFor(mode: 'eval' | 'predict', sample: Batch, checkpoint: Checkpoint): StepGraph<ModelOutputs> {
    const { model, config } = this.parts;
    model.recallTraining(trainingRecordOf(checkpoint)?.trainingSignature);
    const graph = model.graphFor(mode, sample);
    if (config.ifChanged !== 'continue') checkVocabularies(checkpoint, model.vocabulariesIn(graph));
    return graph;
  }

  #sharedParts(checkpoint: Checkpoint): Partial<LoopParts> {
    const { checkpoints, config } = this.parts;
    const start = { checkpoint: checkpoint.forInference() };
    return {
      restore: async () => start,
      takesBatchOnEveryRun: true,
      // Do not create a temporary folder just to use weights from elsewhere.
      modelDir: checkpoints.existingFolder?.modelDir,
      seed: config.seed,
      clock: config.clock,
    };
  }
}
