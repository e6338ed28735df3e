// One call's logging to MLflow, from opening to the final status. Everything is queued, and sent in the background.
import { files } from '#platform/checkpoint/files';
import { inBackgroundAfter } from '#platform/runtime/host';
import { messageOf } from '../../runtime/errors.js';
import { describeValue } from '../../runtime/wording.js';
import { LatestPoints } from '../latest-points.js';
import { type DeliveryOptions, Outbox, RefusedError } from '../outbox.js';
import type { LoggedExport, RunOutcome } from '../sink.js';
import { waitAtMost } from '../wait-at-most.js';
import { warnOncePerSubject } from '../warnings.js';
import { Connection, type Job } from './connection.js';
import type { MlflowRunChoice } from './find-run.js';
import { acceptedKey } from './keys.js';
import type { MlflowClient } from './mlflow-client.js';
import { POINTS_PER_BATCH, type Point, type ServerRun } from './server-run.js';

const STATUSES = { finished: 'FINISHED', paused: 'KILLED', failed: 'FAILED' } as const;
const LONGEST_VALUE = 6000;
const MOST_WAITING_CHORES = 1000;
const MOST_LOSSES_NAMED = 4;
const BACKLOG_SHARE_OF_CLOSING = 0.75;
/**
 * How long to wait after the server has refused to open the run. The refusal may end once a proxy has started or a
 * token is renewed.
 */
const RECONNECT_SECS = 5;

/** Sends something other than points. */
type Chore = (run: ServerRun, signal: AbortSignal) => Promise<unknown>;

/** A point in the queue, with the number of rewinds that came before it. */
type Queued = readonly [point: Point, rewinds: number];

export class MlflowRun {
  readonly #outbox: Outbox<Queued>;
  readonly #connection: Promise<Connection | undefined>;
  readonly #keys = new Map<string, string>();
  readonly #warn = warnOncePerSubject();
  /** The pending chores, keyed by their description in a warning. A newer chore replaces one with the same key. */
  readonly #chores = new Map<string, Chore>();
  /** The chores whose result a successor needs as well. */
  readonly #standingChores = new Map<string, Chore>();
  readonly #failedChores = new Set<string>();
  readonly #params = new Map<string, string>();
  readonly #exportedPaths = new Map<string, string>();
  /** The step that each rewind returned to. */
  readonly #rewinds: number[] = [];
  #latest = new LatestPoints();
  #choresDone: Promise<void> = Promise.resolve();
  #isClosing = false;
  #stopWaiting: (() => void) | undefined;

  constructor(client: MlflowClient, options: MlflowRunChoice & DeliveryOptions, start: Job['start']) {
    const send = (batch: readonly Queued[], signal: AbortSignal): Promise<number> => this.#sendPoints(batch, signal);
    this.#outbox = new Outbox({ label: `MLflow at ${client.address}`, batchSize: POINTS_PER_BATCH, send }, options);
    const job: Job = { start, params: this.#params, onMove: () => this.#repeatStandingChores(() => true) };
    this.#connection = this.#connect((signal) => Connection.open({ client, warn: this.#warn }, options, job, signal));
  }

  logPoint(step: number, tag: string, value: number): void {
    const key = this.#keyOf(tag);
    if (!this.#latest.isNew(step, key, value)) return;
    this.#outbox.push([{ key, value, step, timestamp: Date.now() }, this.#rewinds.length]);
  }

  logParams(values: Readonly<Record<string, unknown>>): void {
    for (const [key, value] of this.#entriesOf(values)) this.#params.set(key, value);
    this.#scheduleStanding('the parameters', (run, signal) => this.#sendParams(run, signal));
  }

  logTags(values: Readonly<Record<string, unknown>>): void {
    const tags = this.#entriesOf(values);
    if (tags.length > 0) this.#scheduleStanding('the tags', (run, signal) => run.logTexts('tags', tags, signal));
  }

  /** Stores the files in a folder for the tag, named by the step, and by their index if there are several. */
  logFiles(kind: 'text' | 'image', step: number, tag: string, contents: readonly Uint8Array[]): void {
    if (this.#chores.size >= MOST_WAITING_CHORES) {
      this.#failedChores.add(`${kind}s that came faster than it took them`);
      return;
    }
    const [folder, extension] = kind === 'text' ? ['text', 'txt'] : ['images', 'png'];
    const stem = `${folder}/${this.#keyOf(tag)}/${step}`;
    const pathOf = (index: number): string => `${stem}${contents.length > 1 ? `-${index}` : ''}.${extension}`;
    const artifacts = contents.map((bytes, index): Artifact => [pathOf(index), bytes]);
    this.#schedule(`the ${kind} ${describeValue(tag)} of step ${step}`, (run, signal) =>
      upload(run, artifacts, signal),
    );
  }

  logExport({ name, path }: LoggedExport): void {
    if (this.#exportedPaths.get(name) === path) return;
    this.#exportedPaths.set(name, path);
    this.#scheduleStanding(`the export "${name}"`, async (run, signal) => {
      const artifacts = await readTree(path, `export/${acceptedKey(name)}`).catch((error) => {
        throw new RefusedError(messageOf(error));
      });
      await upload(run, artifacts, signal);
    });
  }

  rewind(globalStep: number): void {
    this.#rewinds.push(globalStep);
    this.#latest = new LatestPoints();
    // An export of a repeated step has the same path as before, and other weights.
    this.#exportedPaths.clear();
    void this.#connection.then((connection) => connection?.rewind(globalStep));
  }

  flush(): void {
    this.#outbox.flush();
  }

  close(outcome: RunOutcome): Promise<void> {
    this.#isClosing = true;
    this.#stopWaiting?.();
    this.#repeatStandingChores((label) => this.#failedChores.has(label));
    return this.#outbox.close(async (drained, secsLeft) => {
      // The status goes last, but a backlog must not leave the run looking alive forever.
      const backlog = drained.then(() => this.#finish(outcome));
      await waitAtMost(BACKLOG_SHARE_OF_CLOSING * secsLeft, backlog);
      const connection = await this.#connection;
      const hasEnded =
        connection?.decidesStatus === false ||
        (await this.#persist(({ run }, signal) => run.setStatus(STATUSES[outcome.status], signal)));
      await backlog;
      const lost = [...(hasEnded ? [] : ['the final status']), ...this.#failedChores];
      const unnamed = lost.splice(MOST_LOSSES_NAMED).length;
      return unnamed > 0 ? [...lost, `${unnamed} more`] : lost;
    });
  }

  /** Points wait in the outbox meanwhile. It gives up only when the call closes. */
  async #connect(open: (signal: AbortSignal) => Promise<Connection>): Promise<Connection | undefined> {
    for (;;) {
      const connection = await this.#outbox.persist(open);
      if (connection || this.#isClosing) return connection;
      await new Promise<void>((resolve) => {
        this.#stopWaiting = resolve;
        inBackgroundAfter(RECONNECT_SECS, resolve);
      });
      if (this.#isClosing) return undefined;
    }
  }

  /** Returns whether `task` succeeded in the end. */
  async #persist(task: (connection: Connection, signal: AbortSignal) => Promise<unknown>): Promise<boolean> {
    const connection = await this.#connection;
    return Boolean(connection && (await this.#outbox.persist((signal) => task(connection, signal).then(() => true))));
  }

  async #finish({ status, globalStep = Number.POSITIVE_INFINITY }: RunOutcome): Promise<void> {
    if (status === 'finished' && (await this.#connection)) {
      const isChecked = await this.#persist((connection, signal) => connection.finishAt(globalStep, signal));
      if (!isChecked) this.#failedChores.add('the check of the steps that were run again');
    }
    await this.#choresDone;
  }

  async #sendPoints(batch: readonly Queued[], signal: AbortSignal): Promise<number> {
    const connection = await this.#connection;
    if (!connection) return batch.length;
    const stillStands = ([{ step }, rewinds]: Queued): boolean =>
      this.#rewinds.slice(rewinds).every((to) => step <= to);
    return connection.send(
      batch.filter(stillStands).map(([point]) => point),
      signal,
    );
  }

  /** MLflow never lets a parameter change, as a step limit does when a run is extended. The new value becomes a tag. */
  async #sendParams(run: ServerRun, signal: AbortSignal): Promise<void> {
    const params = [...this.#params];
    await run.logTexts(
      'params',
      params.filter(([key]) => !run.params.has(key)),
      signal,
    );
    const changed = params.filter(([key, value]) => run.params.get(key) !== value);
    for (const [key] of changed) {
      this.#warn(
        `changed ${key}`,
        `MLflow keeps the first value of the parameter "${key}". The new one is in a tag of that name.`,
      );
    }
    await run.logTexts('tags', changed, signal);
  }

  #scheduleStanding(label: string, chore: Chore): void {
    this.#standingChores.set(label, chore);
    this.#schedule(label, chore);
  }

  #repeatStandingChores(isDue: (label: string) => boolean): void {
    for (const [label, chore] of this.#standingChores) if (isDue(label)) this.#schedule(label, chore);
  }

  #schedule(label: string, chore: Chore): void {
    const isWaiting = this.#chores.has(label);
    this.#chores.set(label, chore);
    if (isWaiting) return;
    this.#choresDone = this.#choresDone.then(async () => {
      await this.#connection;
      const newest = this.#chores.get(label)!;
      this.#chores.delete(label);
      if (await this.#persist(({ run }, signal) => newest(run, signal))) this.#failedChores.delete(label);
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

type Artifact = readonly [path: string, bytes: Uint8Array];

/** A file that the server refuses does not keep the others from being sent. */
async function upload(run: ServerRun, artifacts: readonly Artifact[], signal: AbortSignal): Promise<void> {
  let refusal: RefusedError | undefined;
  for (const [path, bytes] of artifacts) {
    await run.putArtifact(path, bytes, signal).catch((error) => {
      if (!(error instanceof RefusedError)) throw error;
      refusal ??= error;
    });
  }
  if (refusal) throw refusal;
}

/** Each file at or below `path`, under the name that it has when `path` is called `name`. */
async function readTree(path: string, name: string): Promise<Artifact[]> {
  if ((await files.kindOf(path)) !== 'folder') return [[name, await files.read(path)]];
  const trees = (await files.list(path)).map((inner) => readTree(files.join(path, inner), `${name}/${inner}`));
  return (await Promise.all(trees)).flat();
}
