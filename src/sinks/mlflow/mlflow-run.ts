// One job's dealings with its MLflow run, from opening to the final status. All of it happens in the background.
import * as v from 'valibot';
import { files } from '#platform/checkpoint/files';
import { messageOf } from '../../runtime/errors.js';
import { describeValue, listNames } from '../../runtime/wording.js';
import { LatestPoints } from '../latest-points.js';
import { type DeliveryOptions, Outbox, RefusedError } from '../outbox.js';
import type { LoggedExport, RunOutcome, RunStart } from '../sink.js';
import { waitAtMost } from '../wait-at-most.js';
import { warnOncePerSubject } from '../warnings.js';
import { type FoundRun, findRun, type MlflowRunChoice } from './find-run.js';
import { acceptedKey, BatchLogger, METRICS_PER_BATCH, type MetricEntry, type TextEntry } from './log-batch.js';
import type { MlflowClient } from './mlflow-client.js';

const STATUSES = { finished: 'FINISHED', paused: 'KILLED', failed: 'FAILED' } as const;
const LONGEST_VALUE = 6000;
const MOST_WAITING_TEXTS = 1000;
const MOST_LOSSES_NAMED = 4;
const BACKLOG_SHARE_OF_CLOSING = 0.75;
/** An artifact URI that the tracking server serves itself. The group is the path within its store. */
const SERVED_ARTIFACTS = /^(?:mlflow-artifacts:(?:\/\/[^/]*)?|https?:.*\/mlflow-artifacts\/artifacts)\/(.*)$/;

interface Connection {
  readonly run: FoundRun;
  readonly logger: BatchLogger;
  readonly storedParams: Map<string, string>;
  readonly lastStored: ReadonlyMap<string, { step: number; value: number }>;
}

type Chore = (connection: Connection, signal: AbortSignal) => Promise<unknown>;

export class MlflowRun {
  readonly #client: MlflowClient;
  readonly #outbox: Outbox<MetricEntry>;
  readonly #connection: Promise<Connection | undefined>;
  readonly #latest = new LatestPoints();
  readonly #keys = new Map<string, string>();
  readonly #warn = warnOncePerSubject();
  /** What waits to be sent, other than points, by how a warning would call it. A newer chore replaces its namesake. */
  readonly #chores = new Map<string, Chore>();
  readonly #failedChores = new Set<string>();
  readonly #params = new Map<string, string>();
  readonly #exportedPaths = new Map<string, string>();
  #choresDone: Promise<void> = Promise.resolve();

  constructor(
    client: MlflowClient,
    options: MlflowRunChoice & DeliveryOptions,
    private readonly start: RunStart & { readonly id: string },
  ) {
    this.#client = client;
    const send = (batch: readonly MetricEntry[], signal: AbortSignal): Promise<number> =>
      this.#sendPoints(batch, signal);
    this.#outbox = new Outbox({ label: `MLflow at ${client.address}`, batchSize: METRICS_PER_BATCH, send }, options);
    this.#connection = this.#outbox.persist((signal) => this.#connect(options, signal));
  }

  logPoint(step: number, tag: string, value: number): void {
    const key = this.#keyOf(tag);
    if (this.#latest.isNew(step, key, value)) this.#outbox.push({ key, value, step, timestamp: Date.now() });
  }

  logParams(values: Readonly<Record<string, unknown>>): void {
    for (const [key, value] of this.#entriesOf(values)) this.#params.set(key, value);
    this.#schedule('the parameters', (connection, signal) => this.#sendParams(connection, signal));
  }

  logTags(values: Readonly<Record<string, unknown>>): void {
    const tags = textEntries(this.#entriesOf(values));
    if (tags.length === 0) return;
    this.#schedule(`the tags ${listNames(Object.keys(values))}`, ({ logger }, signal) =>
      logger.log('tags', tags, signal),
    );
  }

  logText(step: number, tag: string, text: string): void {
    const path = `text/${this.#keyOf(tag)}/${step}.txt`;
    if (this.#chores.size >= MOST_WAITING_TEXTS) {
      this.#failedChores.add('texts that came faster than it took them');
      return;
    }
    this.#schedule(`the text ${describeValue(tag)} of step ${step}`, ({ run }, signal) =>
      this.#client.putArtifact(`${artifactRootOf(run)}/${path}`, new TextEncoder().encode(text), signal),
    );
  }

  logImages(step: number, tag: string, pngs: readonly Uint8Array[]): void {
    if (this.#chores.size >= MOST_WAITING_TEXTS) {
      this.#failedChores.add('images that came faster than it took them');
      return;
    }
    this.#schedule(`the image ${describeValue(tag)} of step ${step}`, async ({ run }, signal) => {
      for (const [index, png] of pngs.entries()) {
        const path = `images/${this.#keyOf(tag)}/${step}${pngs.length > 1 ? `-${index}` : ''}.png`;
        await this.#client.putArtifact(`${artifactRootOf(run)}/${path}`, png, signal);
      }
    });
  }

  logExport({ name, path }: LoggedExport): void {
    if (this.#exportedPaths.get(name) === path) return;
    this.#exportedPaths.set(name, path);
    this.#schedule(`the export "${name}"`, async ({ run }, signal) => {
      const target = `${artifactRootOf(run)}/export/${acceptedKey(name)}`;
      const artifacts = await readTree(path, target).catch((error) => {
        throw new RefusedError(messageOf(error));
      });
      for (const [artifact, bytes] of artifacts) await this.#client.putArtifact(artifact, bytes, signal);
    });
  }

  flush(): void {
    this.#outbox.flush();
  }

  close(outcome: RunOutcome): Promise<void> {
    return this.#outbox.close(async (drained, secsLeft) => {
      // The status goes last, but a backlog must not leave the run looking alive for ever.
      await waitAtMost(BACKLOG_SHARE_OF_CLOSING * secsLeft, Promise.all([drained, this.#choresDone]));
      const hasEnded = await this.#end(outcome);
      await this.#choresDone;
      const lost = [...(hasEnded ? [] : ['the final status']), ...this.#failedChores];
      const unnamed = lost.splice(MOST_LOSSES_NAMED).length;
      return unnamed > 0 ? [...lost, `${unnamed} more`] : lost;
    });
  }

  async #connect(choice: MlflowRunChoice, signal: AbortSignal): Promise<Connection> {
    const run = await findRun(this.#client, choice, this.start.id, signal);
    const runId = run.info.run_id;
    if (!run.isNew && this.start.mode === 'train') {
      await this.#client.post('runs/update', { run_id: runId, status: 'RUNNING' }, v.unknown(), signal);
    }
    const onRefusal = (key: string, reason: string): void =>
      this.#warn(`refused ${key}`, `MLflow refused "${key}": ${reason}`);
    return {
      run,
      logger: new BatchLogger(this.#client, runId, onRefusal),
      storedParams: new Map(run.data.params.map(({ key, value }) => [key, value])),
      lastStored: new Map(run.data.metrics.map((metric) => [metric.key, metric])),
    };
  }

  async #end({ status }: RunOutcome): Promise<boolean> {
    const connection = await this.#connection;
    if (!connection) return false;
    if (this.start.mode !== 'train' && !connection.run.isNew) return true;
    const update = { run_id: connection.run.info.run_id, status: STATUSES[status], end_time: Date.now() };
    const answer = await this.#outbox.persist((signal) =>
      this.#client.post('runs/update', update, v.unknown(), signal),
    );
    return answer !== undefined;
  }

  async #sendPoints(batch: readonly MetricEntry[], signal: AbortSignal): Promise<number> {
    const connection = await this.#connection;
    if (!connection) return batch.length;
    // MLflow cannot forget a point. Steps that are run again after a kill give the same values, so they are not resent.
    const isStored = ({ key, step, value }: MetricEntry): boolean => {
      const last = connection.lastStored.get(key);
      if (!last || step > last.step) return false;
      const isReplayed = this.start.restoredFrom !== undefined && step > this.start.globalStep;
      return isReplayed || (step === last.step && Object.is(value, last.value));
    };
    const fresh = batch.filter((entry) => !isStored(entry));
    return connection.logger.log('metrics', fresh, signal);
  }

  /** MLflow never lets a parameter change, as a step limit does when a run is extended. The new value becomes a tag. */
  async #sendParams({ logger, storedParams }: Connection, signal: AbortSignal): Promise<void> {
    const fresh = [...this.#params].filter(([key]) => !storedParams.has(key));
    await logger.log('params', textEntries(fresh), signal);
    for (const [key, value] of fresh) storedParams.set(key, value);
    const changed = [...this.#params].filter(
      ([key, value]) => storedParams.has(key) && storedParams.get(key) !== value,
    );
    for (const [key] of changed) {
      this.#warn(
        `changed ${key}`,
        `MLflow keeps the first value of the parameter "${key}". The new one is in a tag of that name.`,
      );
    }
    await logger.log('tags', textEntries(changed), signal);
  }

  #schedule(label: string, chore: Chore): void {
    const isWaiting = this.#chores.has(label);
    this.#chores.set(label, chore);
    if (isWaiting) return;
    this.#choresDone = this.#choresDone.then(async () => {
      const connection = await this.#connection;
      const newest = this.#chores.get(label)!;
      this.#chores.delete(label);
      const isDone =
        connection && (await this.#outbox.persist((signal) => newest(connection, signal).then(() => true)));
      if (isDone) this.#failedChores.delete(label);
      else this.#failedChores.add(label);
    });
  }

  #entriesOf(values: Readonly<Record<string, unknown>>): [string, string][] {
    const cut = (value: unknown): string => [...String(value)].slice(0, LONGEST_VALUE).join('');
    return Object.entries(values).map(([name, value]) => [this.#keyOf(name), cut(value)]);
  }

  #keyOf(name: string): string {
    const known = this.#keys.get(name);
    if (known !== undefined) return known;
    const key = acceptedKey(name);
    this.#keys.set(name, key);
    if (key !== name) {
      this.#warn(name, `MLflow refuses the key ${describeValue(name)}, so it is sent as ${describeValue(key)}.`);
    }
    return key;
  }
}

const textEntries = (pairs: readonly [string, string][]): TextEntry[] => pairs.map(([key, value]) => ({ key, value }));

/** Each file at or below `path`, under the name that it has when `path` is called `name`. */
async function readTree(path: string, name: string): Promise<[name: string, bytes: Uint8Array][]> {
  if ((await files.kindOf(path)) !== 'folder') return [[name, await files.read(path)]];
  const trees = (await files.list(path)).map((inner) => readTree(files.join(path, inner), `${name}/${inner}`));
  return (await Promise.all(trees)).flat();
}

function artifactRootOf({ info }: FoundRun): string {
  const root = SERVED_ARTIFACTS.exec(info.artifact_uri)?.[1];
  if (root === undefined) throw new RefusedError('it takes no artifacts for this run. Start it with --serve-artifacts');
  return root;
}
