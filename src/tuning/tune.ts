// A random search with successive halving. Every decision follows from the trials' scores, so a search resumes by
// running again from the start and finding part of its work done.
import { files } from '#platform/checkpoint/files';
import { resolveOutputPath } from '../checkpoint/output-path.js';
import type { Direction } from '../metrics/metric.js';
import { NanLossError, RunMismatchError } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { checkOptions, is } from '../runtime/options.js';
import { planRounds } from './rounds.js';
import { readRecord, SEARCH_FILE, searchSchema, TRIAL_FILE, trialFolder, writeRecord } from './search-files.js';
import { checkSpace, describeParam, drawParams, type ParamsOf, type SearchSpace } from './space.js';
import { byScore, type Trial, type TrialArgs, TrialRun } from './trial.js';

/** The options of {@link tune}. */
export interface TuneOptions<Space extends SearchSpace> {
  /** The folder of the search, which holds a model folder for each trial. Repeating the call resumes the search. */
  readonly dir: string;
  readonly space: Space;
  /** How many sets of parameters to try. */
  readonly trials: number;
  /** The metric to optimize, as an evaluation names it: `'loss'`, not `'val_loss'`. */
  readonly metric: string;
  /** Which way the metric improves. */
  readonly direction: Direction;
  /** The seed for sampling parameters. The default is 0. */
  readonly seed?: number | undefined;
  /**
   * Builds a model and calls `fit` or `trainAndEvaluate`, whose own limit is a trial's full budget. It is called again
   * each time the trial is taken further.
   */
  train(args: TrialArgs<ParamsOf<Space>>): unknown;
}

/** The result of {@link tune}. */
export interface TuneResult<Params> {
  /** The best of the trials that trained to their end. */
  readonly best: Trial<Params>;
  /** All trials, in the order in which they were sampled. */
  readonly trials: readonly Trial<Params>[];
}

const FEWEST_EVALUATIONS = 5;

/**
 * Searches for the parameters that give the best value of a metric. All trials train for a short while, the better half
 * train on, and so on until a few finish. A search of 15 trials or more takes a third of the steps of training them all.
 *
 * @example
 * const { best } = await tune({
 *   dir: 'runs/search',
 *   space: { learningRate: { logUniform: [1e-4, 1e-1] }, units: { choice: [16, 64] } },
 *   trials: 27,
 *   metric: 'loss',
 *   direction: 'decrease',
 *   train: ({ params, modelDir, hooks }) => fit(buildModel(params), x, y, { epochs: 27, validationSplit: 0.2, modelDir, hooks }),
 * });
 */
export async function tune<const Space extends SearchSpace>(
  options: TuneOptions<Space>,
): Promise<TuneResult<ParamsOf<Space>>> {
  checkOptions('tune', options, {
    dir: is.required(is.nonEmptyString),
    space: is.required(is.object),
    trials: is.required(is.positiveInteger),
    metric: is.required(is.nonEmptyString),
    direction: is.required(is.oneOf('decrease', 'increase')),
    seed: is.integer,
    train: is.required(is.function),
  });
  const { space, direction, seed = 0 } = options;
  checkSpace(space);
  const dir = resolveOutputPath(options.dir);
  await claimFolder(dir, options);
  const runs = Array.from({ length: options.trials }, (_, index) => {
    const params = drawParams(space, seed, index) as ParamsOf<Space>;
    return new TrialRun(options, params, trialFolder(dir, index));
  });
  for (const run of runs) await run.load();

  // Only `train` knows a trial's full budget, so one trial runs to its end to measure it.
  const [pilot] = await advance(runs, 1, Infinity);
  if (!pilot) {
    throw new NanLossError(
      `Every trial in ${dir} diverged. Check the data for NaN, or search among lower learning rates, in a new folder.`,
    );
  }
  if (pilot.evaluationCount < FEWEST_EVALUATIONS) {
    log.warn(
      `tune can stop a trial only at an evaluation, and a full trial has ${pilot.evaluationCount}. ` +
        `With ${FEWEST_EVALUATIONS} or more, it can prune better.`,
    );
  }
  let ranking = runs;
  for (const { trials, evaluations } of planRounds(runs.length, pilot.evaluationCount)) {
    const survivors = await advance(ranking, trials, evaluations);
    survivors.sort((a, b) => byScore(direction)(a.scoreAt(evaluations), b.scoreAt(evaluations)));
    ranking = [...survivors, ...ranking.filter((run) => !survivors.includes(run))];
  }

  const trials = runs.map((run) => run.result());
  const finished = trials.filter(({ status }) => status === 'finished');
  return { best: finished.sort((a, b) => byScore(direction)(a.score, b.score))[0]!, trials };
}

/**
 * Trains the first `wanted` trials up to `evaluations`, and returns them. A trial that diverges is replaced by the
 * next.
 */
async function advance<Run extends TrialRun<object>>(
  ranking: Run[],
  wanted: number,
  evaluations: number,
): Promise<Run[]> {
  const survivors: Run[] = [];
  for (const run of ranking) {
    if (survivors.length === wanted) break;
    await run.advanceTo(evaluations);
    if (run.hasSurvived(evaluations)) survivors.push(run);
  }
  return survivors;
}

/** Refuses a folder whose trials were drawn or scored in another way. */
async function claimFolder(
  dir: string,
  { space, metric, direction, seed = 0 }: Omit<TuneOptions<SearchSpace>, 'train'>,
): Promise<void> {
  const describe = (value: unknown) =>
    JSON.stringify(value, (_, part) => (typeof part === 'function' ? describeParam(part) : part));
  const given = [
    ...Object.entries({ metric, direction, seed }),
    ...Object.entries(space).map(([name, dimension]) => [`space.${name}`, dimension]),
  ];
  const settings: Record<string, string> = Object.fromEntries(given.map(([name, value]) => [name, describe(value)]));
  const path = files.join(dir, SEARCH_FILE);
  const stored = await readRecord(path, searchSchema);
  const changed = Object.keys({ ...stored?.settings, ...settings }).find(
    (name) => stored?.settings[name] !== settings[name],
  );
  if (changed === undefined) return;
  // A search that failed before its first score, as with a misspelt metric, has no results to conflict with.
  if (!stored || !(await files.kindOf(files.join(trialFolder(dir, 0), TRIAL_FILE))))
    return writeRecord(path, { settings });
  throw new RunMismatchError(
    `${dir} holds another search: ${changed} was ${stored.settings[changed] ?? 'absent'} and is now ` +
      `${settings[changed] ?? 'absent'}. Give this search a folder of its own.`,
    'settings',
  );
}
