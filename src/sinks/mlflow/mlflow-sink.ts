import { environmentVariable } from '#platform/runtime/host';
import { FailedPreconditionError } from '../../runtime/errors.js';
import { checkOptions, is } from '../../runtime/options.js';
import { encodeImages } from '../images.js';
import { DELIVERY_RULES, type DeliveryOptions } from '../outbox.js';
import { runIdOf } from '../run-id.js';
import { type LoggedExport, outcomeOf, type RunOutcome, type RunStart, type Sink } from '../sink.js';
import type { ParamValue, Pixels, Scalars } from '../writer.js';
import type { MlflowRunChoice } from './find-run.js';
import { type MlflowAddress, MlflowClient } from './mlflow-client.js';
import { MlflowRun } from './mlflow-run.js';

/** Options of {@link MlflowSink}. */
export interface MlflowSinkOptions extends MlflowAddress, MlflowRunChoice, DeliveryOptions {
  /** Tags to set on the MLflow run. */
  readonly tags?: Readonly<Record<string, ParamValue>> | undefined;
}

/**
 * Logs a run to an MLflow server: scalars, parameters, text, images, exports and the final status. A resumed job keeps
 * its MLflow run, unless the steps that it runs again give other values.
 *
 * @example
 * const config = { sinks: [new MlflowSink({ trackingUri: 'http://127.0.0.1:5000', experimentName: 'churn' })] };
 */
export class MlflowSink implements Sink {
  readonly name = 'MlflowSink';
  readonly outlet = 'mlflow';
  readonly #client: MlflowClient;
  readonly #options: MlflowSinkOptions;
  readonly #runIdInEnvironment = environmentVariable('MLFLOW_RUN_ID');
  #run: MlflowRun | undefined;

  constructor(options: MlflowSinkOptions = {}) {
    const text = is.nonEmptyString;
    checkOptions(this.name, options, {
      trackingUri: text,
      token: text,
      username: text,
      password: text,
      workspace: text,
      experimentName: text,
      experimentId: text,
      runId: text,
      runName: text,
      tags: is.object,
      ...DELIVERY_RULES,
    });
    this.#client = new MlflowClient(options);
    this.#options = { ...options, ...experimentOf(options) };
  }

  open(start: RunStart): void {
    if (this.#run) {
      throw new FailedPreconditionError(
        'It is logging another run. Give each run that goes on at once its own MlflowSink.',
      );
    }
    const { runName = start.modelDir?.split(/[\\/]/).findLast(Boolean), tags = {} } = this.#options;
    const id = start.id ?? runIdOf(start.modelDir);
    const runId = this.#options.runId ?? claim(this.#runIdInEnvironment, id);
    this.#run = new MlflowRun(this.#client, { ...this.#options, runName, runId }, { ...start, id });
    this.#run.logTags(tags);
  }

  rewind(globalStep: number): void {
    this.#run?.rewind(globalStep);
  }

  scalars(step: number, values: Scalars): void {
    for (const [tag, value] of Object.entries(values)) this.#openRun().logPoint(Math.trunc(step), tag, Number(value));
  }

  /** Becomes the artifact `text/<tag>/<step>.txt`. */
  text(step: number, tag: string, text: string): void {
    this.#openRun().logFiles('text', step, tag, [new TextEncoder().encode(text)]);
  }

  /** Becomes the artifact `images/<tag>/<step>.png`, or `<step>-<index>.png` for a batch. */
  image(step: number, tag: string, pixels: Pixels): void {
    this.#openRun().logFiles('image', step, tag, encodeImages(pixels).pngs);
  }

  params(values: Readonly<Record<string, ParamValue>>): void {
    this.#openRun().logParams(values);
  }

  /** Becomes the artifacts under `export/<name>`, in place of that exporter's earlier ones. */
  export(exported: LoggedExport): void {
    this.#openRun().logExport(exported);
  }

  flush(): void {
    this.#run?.flush();
  }

  async close(outcome: RunOutcome = outcomeOf()): Promise<void> {
    const run = this.#run;
    this.#run = undefined;
    await run?.close(outcome);
  }

  /** A sink that is used outside a run needs no `open`. */
  #openRun(): MlflowRun {
    if (!this.#run) this.open({ mode: 'train', globalStep: 0 });
    return this.#run!;
  }
}

/** The job that took each value of MLFLOW_RUN_ID. As in MLflow's client, the other jobs of a sweep get runs of their own. */
const claimants = new Map<string, string>();

function claim(runId: string | undefined, jobId: string): string | undefined {
  if (runId !== undefined && !claimants.has(runId)) claimants.set(runId, jobId);
  return runId !== undefined && claimants.get(runId) === jobId ? runId : undefined;
}

/** An experiment that is chosen in code is not checked against the other way of naming one in the environment. */
function experimentOf({ experimentName, experimentId }: MlflowRunChoice): MlflowRunChoice {
  if (experimentName ?? experimentId) return {};
  return {
    experimentName: environmentVariable('MLFLOW_EXPERIMENT_NAME'),
    experimentId: environmentVariable('MLFLOW_EXPERIMENT_ID'),
  };
}
