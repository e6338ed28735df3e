// Finds the MLflow run that a job logs to, or creates it.
import * as v from 'valibot';
import { RefusedError } from '../outbox.js';
import { type MlflowClient, MlflowRefusal } from './mlflow-client.js';
import { oneRun, runSchema, type ServerLink, ServerRun } from './server-run.js';

/** The tags that hookstep sets on runs. */
export const TAGS = {
  /** The model folder's id. A resumed job finds its run by it, and so does a retry whose first answer was lost. */
  job: 'hookstep.run_id',
  superseded: 'superseded',
  supersededBy: 'hookstep.superseded_by',
  supersedes: 'hookstep.supersedes',
  /** Present until a successor holds the whole history up to this step. */
  copyingUpTo: 'hookstep.copying_up_to',
} as const;

const DEFAULT_EXPERIMENT_ID = '0';

/** Which MLflow run to log to. */
export interface MlflowRunChoice {
  /**
   * The experiment to log to, which is created if necessary. The default is `MLFLOW_EXPERIMENT_NAME`, or else the
   * server's default experiment.
   */
  readonly experimentName?: string | undefined;
  /** The id of the experiment to log to. The default is `MLFLOW_EXPERIMENT_ID`. */
  readonly experimentId?: string | undefined;
  /** An existing run. The default is `MLFLOW_RUN_ID` for the process's first job, and else the model folder's own run. */
  readonly runId?: string | undefined;
  /** The name of a new run. The default is that of the model folder. */
  readonly runName?: string | undefined;
}

const someRuns = v.object({ runs: v.optional(v.array(runSchema), []) });
const experimentSchema = v.object({ experiment_id: v.string(), lifecycle_stage: v.optional(v.string()) });

export async function findRun(
  link: ServerLink,
  choice: MlflowRunChoice,
  jobId: string,
  signal: AbortSignal,
): Promise<{ run: ServerRun; isNew: boolean }> {
  if (choice.runId !== undefined) {
    const run = await newestInLine(await ServerRun.get(link, choice.runId, signal), signal);
    if (run.info.lifecycle_stage === 'deleted') throw new RefusedError(`the run ${run.id} is deleted`);
    return { run, isNew: false };
  }
  const experimentId = await findExperiment(link.client, choice, signal);
  const existing = await searchRun(link, experimentId, [TAGS.job, jobId], signal);
  const run = existing && (await newestInLine(existing, signal));
  if (run && run.info.lifecycle_stage !== 'deleted') return { run, isNew: false };
  const tags = new Map([[TAGS.job, jobId]]);
  return { run: await createRun(link, { experimentId, runName: choice.runName, tags }, signal), isNew: true };
}

/** Follows the links from a superseded run to the current run. */
async function newestInLine(first: ServerRun, signal: AbortSignal): Promise<ServerRun> {
  const visited = new Set<string>();
  for (let run = first; ; ) {
    const next = run.tags.get(TAGS.supersededBy);
    if (next === undefined || visited.add(run.id).has(next)) return run;
    run = await ServerRun.get(run.link, next, signal);
  }
}

/** The newest run that has the tag. Its value must be an id, which needs no quoting. */
export async function searchRun(
  link: ServerLink,
  experimentId: string | undefined,
  [key, value]: readonly [string, string],
  signal: AbortSignal,
): Promise<ServerRun | undefined> {
  const search = { experiment_ids: [experimentId], filter: `tags.\`${key}\` = '${value}'`, max_results: 1 };
  const [found] = (await link.client.post('runs/search', search, someRuns, signal)).runs;
  return found && new ServerRun(link, found);
}

interface NewRun {
  readonly experimentId: string | undefined;
  readonly runName: string | undefined;
  readonly tags: ReadonlyMap<string, string>;
}

export async function createRun(
  link: ServerLink,
  { experimentId, runName, tags }: NewRun,
  signal: AbortSignal,
): Promise<ServerRun> {
  const creation = {
    experiment_id: experimentId,
    run_name: runName,
    start_time: Date.now(),
    tags: Array.from(tags, ([key, value]) => ({ key, value })),
  };
  return new ServerRun(link, (await link.client.post('runs/create', creation, oneRun, signal)).run);
}

async function findExperiment(client: MlflowClient, choice: MlflowRunChoice, signal: AbortSignal): Promise<string> {
  const { experimentName: name, experimentId } = choice;
  if (name === undefined) return experimentId ?? DEFAULT_EXPERIMENT_ID;
  const experiment = await client
    .get('experiments/get-by-name', { experiment_name: name }, v.object({ experiment: experimentSchema }), signal)
    .then(({ experiment }) => experiment)
    .catch((error) => {
      if (error instanceof MlflowRefusal && error.status === 404) return undefined;
      throw error;
    });
  if (experimentId !== undefined && experimentId !== experiment?.experiment_id) {
    throw new RefusedError(`the experiment "${name}" does not have the id ${experimentId}. Give only one of the two`);
  }
  if (experiment?.lifecycle_stage === 'deleted') {
    throw new RefusedError(`the experiment "${name}" is deleted. Restore it, or choose another name`);
  }
  if (experiment) return experiment.experiment_id;
  try {
    return (await client.post('experiments/create', { name }, experimentSchema, signal)).experiment_id;
  } catch (error) {
    // Another job was quicker. The next attempt finds its experiment.
    if (error instanceof MlflowRefusal && error.code === 'RESOURCE_ALREADY_EXISTS') throw new Error(error.message);
    throw error;
  }
}
