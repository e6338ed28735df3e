// Finds the MLflow run that a job logs to, or creates it.
import * as v from 'valibot';
import { RefusedError } from '../outbox.js';
import { type MlflowClient, MlflowRefusal } from './mlflow-client.js';

/** Holds the model folder's id. A resumed job finds its run by it, and so does a retry whose first answer was lost. */
const JOB_TAG = 'hookstep.run_id';
const DEFAULT_EXPERIMENT_ID = '0';

/** Which MLflow run to log to. */
export interface MlflowRunChoice {
  /** Created if there is none. The default is `MLFLOW_EXPERIMENT_NAME`, or else the server's default experiment. */
  readonly experimentName?: string | undefined;
  /** The default is `MLFLOW_EXPERIMENT_ID`. */
  readonly experimentId?: string | undefined;
  /** An existing run. The default is `MLFLOW_RUN_ID`, or else the model folder's own run. */
  readonly runId?: string | undefined;
  /** The name of a new run. The default is that of the model folder. */
  readonly runName?: string | undefined;
}

const listOf = <Entries extends v.ObjectEntries>(entries: Entries) => v.optional(v.array(v.object(entries)), []);
const numeric = v.pipe(v.union([v.number(), v.string()]), v.transform(Number));

const runSchema = v.object({
  info: v.object({
    run_id: v.string(),
    artifact_uri: v.optional(v.string(), ''),
    lifecycle_stage: v.optional(v.string()),
  }),
  data: v.optional(
    v.object({
      /** For each key, the point with the highest step. */
      metrics: listOf({ key: v.string(), value: v.optional(numeric, 0), step: v.optional(numeric, 0) }),
      params: listOf({ key: v.string(), value: v.optional(v.string(), '') }),
    }),
    {},
  ),
});

const oneRun = v.object({ run: runSchema });
const someRuns = v.object({ runs: v.optional(v.array(runSchema), []) });
const experimentSchema = v.object({ experiment_id: v.string(), lifecycle_stage: v.optional(v.string()) });

export type FoundRun = v.InferOutput<typeof runSchema> & { readonly isNew: boolean };

export async function findRun(
  client: MlflowClient,
  choice: MlflowRunChoice,
  jobId: string,
  signal: AbortSignal,
): Promise<FoundRun> {
  if (choice.runId !== undefined) {
    const { run } = await client.get('runs/get', { run_id: choice.runId }, oneRun, signal);
    if (run.info.lifecycle_stage === 'deleted') throw new RefusedError(`the run ${choice.runId} is deleted`);
    return { ...run, isNew: false };
  }
  const experimentId = await findExperiment(client, choice, signal);
  const search = { experiment_ids: [experimentId], filter: `tags.\`${JOB_TAG}\` = '${jobId}'`, max_results: 1 };
  const [existing] = (await client.post('runs/search', search, someRuns, signal)).runs;
  if (existing) return { ...existing, isNew: false };

  const tags = [{ key: JOB_TAG, value: jobId }];
  const creation = { experiment_id: experimentId, run_name: choice.runName, start_time: Date.now(), tags };
  return { ...(await client.post('runs/create', creation, oneRun, signal)).run, isNew: true };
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
