// `hookstep train`: one call of trainAndEvaluate, with everything about it inferred from a table.
import { existsSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import {
  BestExporter,
  GraphiteSink,
  MlflowSink,
  type RunConfigOptions,
  type StopReason,
  trainAndEvaluate,
} from '../index.js';
import { bestScoresHook, EXPORT_NAME, readBest } from './best-export.js';
import { batchesOf } from './examples.js';
import { EXIT_STATUS, UsageError } from './exit-status.js';
import type { TrainFlags } from './flags.js';
import { tell } from './logging.js';
import { createEstimator } from './model.js';
import { counted, print, printJson } from './output.js';
import { rowFormatOf } from './recipe.js';
import { STANDARD_INPUT } from './tables.js';
import { editionHook, editionOf } from './train/edition.js';
import { loadHooks, parametersHook, progressHook, stoppingHooks } from './train/hooks.js';
import { prepare } from './train/prepare.js';
import { describeOutcome, describePlan, resultOf } from './train/report.js';
import { checkResumable, findCheckpoint, identityHook, identityOf } from './train/resume.js';

const EXTENSION = /(?<=.)\.\w+(\.gz)?$/i;

/** Gives the exit status. */
export async function train(data: readonly string[], flags: TrainFlags): Promise<number> {
  const {
    modelDir = join('runs', data[0] === STANDARD_INPUT ? 'stdin' : basename(data[0]!).replace(EXTENSION, '')),
    seed,
  } = flags;
  if (existsSync(modelDir) && !statSync(modelDir).isDirectory()) {
    throw new UsageError(`--model-dir ${modelDir} is a file, not a folder.`);
  }
  const config = configOf(flags);
  const userHooks = await loadHooks(flags.hooks);
  const checkpoint = await findCheckpoint(modelDir);
  const edition = editionOf(checkpoint);
  const prepared = await prepare(data, flags, edition);
  const { recipe, settings, training, heldOut } = prepared;

  const identity = identityOf(prepared, flags);
  if (checkpoint) checkResumable(checkpoint, identity, modelDir);
  const resumedFrom = checkpoint?.globalStep ?? null;
  tell(describePlan(prepared, flags));
  if (resumedFrom !== null) tell(`Resuming from step ${counted(resumedFrom)}.`);

  const { batchSize, evalEverySteps, maxSteps } = settings;
  const estimator = createEstimator(recipe, { modelDir, config });
  const { globalStep, stopReason } = await trainAndEvaluate(estimator, {
    train: {
      // The data has just been checked against the checkpoint, under names that a header's spelling does not change.
      input: batchesOf(training, batchSize, seed).withId('table'),
      maxSteps,
      hooks: [
        identityHook(identity),
        editionHook(edition),
        parametersHook(data.join(), flags, prepared),
        ...(flags.quiet ? [] : [progressHook(maxSteps, flags.verbose)]),
        ...(flags.earlyStop ? stoppingHooks(flags.patience, prepared) : []),
        ...(flags.mlflow ? [bestScoresHook(modelDir, flags)] : []),
        ...userHooks,
      ],
    },
    eval: {
      input: batchesOf(heldOut),
      everySteps: evalEverySteps,
      exporters: [
        new BestExporter({ name: EXPORT_NAME, exportsToKeep: 1, metadata: { recipe }, rowFormat: rowFormatOf(recipe) }),
      ],
    },
  }).finally(() => estimator.dispose());

  const outcome = { modelDir, resumedFrom, globalStep, stopReason, best: await readBest(modelDir, flags) };
  if (flags.json) {
    tell(describeOutcome(prepared, outcome));
    printJson(resultOf(prepared, outcome));
  } else print(describeOutcome(prepared, outcome));
  return statusOf(stopReason);
}

function configOf(flags: TrainFlags): RunConfigOptions {
  const { seed, engine, threads, mlflow, graphite, saveEverySteps, logEverySteps } = flags;
  return {
    seed,
    engine,
    threads,
    sinks: [
      ...(mlflow ? [new MlflowSink({ trackingUri: mlflow })] : []),
      ...(graphite ? [new GraphiteSink(graphite)] : []),
    ],
    saveCheckpointsSteps: saveEverySteps,
    saveSummarySteps: logEverySteps,
    logStepCountSteps: logEverySteps,
  };
}

function statusOf({ kind, message }: StopReason): number {
  if (kind !== 'signal') return EXIT_STATUS.done;
  return message.includes('SIGTERM') ? EXIT_STATUS.SIGTERM : EXIT_STATUS.SIGINT;
}
