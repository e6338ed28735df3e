// `hookstep train`: infers a model and its settings from a table, and calls `trainAndEvaluate`.
import { existsSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { trainAndEvaluateAs } from '../estimator/train-and-evaluate.js';
import {
  BestExporter,
  type EstimatorHooks,
  GraphiteSink,
  type Hook,
  InterruptedError,
  MlflowSink,
  type RunConfigOptions,
  RunMismatchError,
  type StopReason,
} from '../index.js';
import { bestScoresHook, EXPORT_NAME, readBest } from './best-export.js';
import { batchesOf } from './examples.js';
import { EXIT_STATUS, UsageError } from './exit-status.js';
import type { TrainFlags } from './flags.js';
import { tell } from './logging.js';
import { createEstimator } from './model.js';
import { counted, print, printJson } from './output.js';
import { rowFormatOf } from './recipe.js';
import { namesOf, STANDARD_INPUT, type TableFiles, withFiles } from './tables.js';
import { type EarlierRun, earlierRunIn, recipeHook } from './train/earlier-recipe.js';
import { loadHooks, parametersHook, progressHook, stoppingHooks } from './train/hooks.js';
import { prepare } from './train/prepare.js';
import { describeOutcome, describePlan, resultOf } from './train/report.js';
import { findCheckpoint, runIdentityOf } from './train/resume.js';

const EXTENSION = /(?<=.)\.\w+(\.gz)?$/i;

/** Returns the exit status. */
export async function train(data: readonly string[], flags: TrainFlags): Promise<number> {
  const { modelDir = join('runs', data[0] === STANDARD_INPUT ? 'stdin' : basename(data[0]!).replace(EXTENSION, '')) } =
    flags;
  if (existsSync(modelDir) && !statSync(modelDir).isDirectory()) {
    throw new UsageError(`--model-dir ${modelDir} is a file, not a folder.`);
  }
  const config = configOf(flags);
  const userHooks = await loadHooks(flags.hooks);
  const checkpoint = await findCheckpoint(modelDir);
  const earlier = await earlierRunIn(modelDir, checkpoint);
  return withFiles(data, (files, releaseFiles) => {
    const job = { files, releaseFiles, flags, modelDir, config, userHooks, folderStep: checkpoint?.globalStep };
    if (!earlier || flags.ifChanged !== 'restart') return trainWith(earlier, job);
    // An unchanged run resumes with its own features, but a restarted run gets new ones.
    return trainWith(earlier, { ...job, config: { ...config, ifChanged: 'refuse' } }).catch((error: unknown) => {
      if (error instanceof RunMismatchError) return trainWith(undefined, job);
      throw error;
    });
  });
}

interface Job {
  readonly files: TableFiles;
  /** Deletes any temporary copies. Call it once the table will not be read again. */
  releaseFiles(): void;
  readonly flags: TrainFlags;
  readonly modelDir: string;
  readonly config: RunConfigOptions;
  readonly userHooks: EstimatorHooks;
  readonly folderStep: number | undefined;
}

async function trainWith(earlier: EarlierRun | undefined, job: Job): Promise<number> {
  const { files, flags, modelDir, config, userHooks } = job;
  const prepared = await prepare(files, flags, earlier);
  const { recipe, settings, training, heldOut } = prepared;

  // The plan is printed only once the model folder has accepted the call.
  let resumedFrom = job.folderStep ?? null;
  let isAnnounced = false;
  const announce = (): void => {
    if (isAnnounced) return;
    isAnnounced = true;
    job.releaseFiles();
    tell(describePlan(prepared, flags));
    if (resumedFrom !== null) tell(`Resuming from step ${counted(resumedFrom)}.`);
  };
  const planHook: Hook = {
    name: 'PlanHook',
    afterCreateSession({ restoredFrom }) {
      if (!isAnnounced && !restoredFrom) resumedFrom = null;
      announce();
    },
  };

  const { batchSize, evalEverySteps, maxSteps } = settings;
  const estimator = createEstimator(recipe, { modelDir, config });
  const { globalStep, stopReason } = await trainAndEvaluateAs(runIdentityOf(prepared, flags), estimator, {
    train: {
      // The run's identity covers the data, under names that a header's spelling does not change.
      input: batchesOf(training, batchSize, flags.seed).withId('table'),
      maxSteps,
      hooks: [
        planHook,
        recipeHook(recipe),
        parametersHook(namesOf(files), flags, prepared),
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
  })
    .catch(asPause)
    .finally(() => estimator.dispose());
  announce();

  const outcome = { modelDir, resumedFrom, globalStep, stopReason, best: await readBest(modelDir, flags) };
  if (flags.json) {
    tell(describeOutcome(prepared, outcome));
    printJson(resultOf(prepared, outcome));
  } else print(describeOutcome(prepared, outcome));
  return statusOf(stopReason);
}

function configOf(flags: TrainFlags): RunConfigOptions {
  const { seed, engine, threads, ifChanged, mlflow, graphite, saveEverySteps, logEverySteps } = flags;
  return {
    seed,
    engine,
    threads,
    ifChanged,
    sinks: [
      ...(mlflow ? [new MlflowSink({ trackingUri: mlflow })] : []),
      ...(graphite ? [new GraphiteSink(graphite)] : []),
    ],
    saveCheckpointsSteps: saveEverySteps,
    saveSummarySteps: logEverySteps,
    logStepCountSteps: logEverySteps,
  };
}

/** The command reports an interrupted run like any other, and tells it apart by its exit status. */
function asPause(error: unknown): { globalStep: number; stopReason: StopReason } {
  if (!(error instanceof InterruptedError)) throw error;
  const { globalStep, signal } = error;
  return { globalStep, stopReason: { kind: 'signal', message: `interrupted by ${signal}` } };
}

function statusOf({ kind, message }: StopReason): number {
  if (kind !== 'signal') return EXIT_STATUS.done;
  return message.includes('SIGTERM') ? EXIT_STATUS.SIGTERM : EXIT_STATUS.SIGINT;
}
