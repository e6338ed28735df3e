// One run on the MLflow server: what it holds, and the calls that add to it. MLflow refuses a whole request for one bad
// entry, so this file finds that entry and sends the rest.
import * as v from 'valibot';
import { systemClock } from '../../runtime/clock.js';
import { messageOf } from '../../runtime/errors.js';
import { RefusedError } from '../outbox.js';
import { collideAsPaths, substituteKey } from './keys.js';
import { type MlflowClient, MlflowRefusal } from './mlflow-client.js';

export interface Point {
  readonly key: string;
  readonly value: number;
  readonly step: number;
  /** Whole milliseconds. */
  readonly timestamp: number;
}

type Entry = Point | { readonly key: string; readonly value: string };
type Kind = 'metrics' | 'params' | 'tags';

/** What every run of one job shares. */
export interface ServerLink {
  readonly client: MlflowClient;
  /** Warns once for each subject. */
  warn(subject: string, message: string): void;
}

const MOST_ENTRIES: Record<Kind, number> = { metrics: 1000, params: 100, tags: 100 };
export const POINTS_PER_BATCH: number = MOST_ENTRIES.metrics;
/** The server declares a limit of 1,000,000. */
const MOST_REQUEST_BYTES = 900_000;
const POINTS_PER_PAGE = 25_000;
/** The pauses between the tries of a request that fails while the server answers others. */
const RETRY_PAUSES_SECS = [0.1, 0.2, 0.4];

const listOf = <Schema extends v.GenericSchema>(item: Schema) => v.optional(v.array(item), []);
const numeric = v.optional(v.pipe(v.union([v.number(), v.string()]), v.transform(Number)), 0);
const points = listOf(v.object({ key: v.string(), value: numeric, step: numeric, timestamp: numeric }));
const texts = v.pipe(
  listOf(v.object({ key: v.string(), value: v.optional(v.string(), '') })),
  v.transform((entries) => new Map(entries.map(({ key, value }) => [key, value]))),
);

export const runSchema = v.object({
  info: v.object({
    run_id: v.string(),
    run_name: v.optional(v.string()),
    experiment_id: v.optional(v.string()),
    status: v.optional(v.string()),
    artifact_uri: v.optional(v.string(), ''),
    lifecycle_stage: v.optional(v.string()),
  }),
  data: v.optional(v.object({ metrics: points, params: texts, tags: texts }), {}),
});
export const oneRun = v.object({ run: runSchema });
const historyPage = v.object({ metrics: points, next_page_token: v.optional(v.string()) });

type RunRecord = v.InferOutput<typeof runSchema>;

export class ServerRun {
  /** As it was when the run was found. */
  readonly info: RunRecord['info'];
  #data: RunRecord['data'];
  /** The metrics that the server has, which decide whether a new key collides. */
  readonly #metricKeys = new Set<string>();
  readonly #substitutes = new Map<string, string>();
  /** The keys that failed last time. Each is sent in a request of its own, and gets one try. */
  readonly #badKeys = new Set<string>();
  /** A batch is sent again after an outage, without the entries that are settled. */
  readonly #settled = new WeakMap<Entry, 'stored' | 'refused'>();
  /** Points of a request that failed, of which the server may have stored some. */
  #inDoubt: readonly Point[] = [];

  constructor(
    readonly link: ServerLink,
    { info, data }: RunRecord,
  ) {
    this.info = info;
    this.#data = data;
    for (const { key } of data.metrics) this.#metricKeys.add(key);
  }

  static async get(link: ServerLink, runId: string, signal: AbortSignal): Promise<ServerRun> {
    return new ServerRun(link, (await link.client.get('runs/get', { run_id: runId }, oneRun, signal)).run);
  }

  get id(): string {
    return this.info.run_id;
  }

  get params(): ReadonlyMap<string, string> {
    return this.#data.params;
  }

  get tags(): ReadonlyMap<string, string> {
    return this.#data.tags;
  }

  /** For each metric, the point with the highest step, as of the last `reload`. */
  get lastPoints(): readonly Point[] {
    return this.#data.metrics;
  }

  async reload(signal: AbortSignal): Promise<void> {
    this.#data = (await ServerRun.get(this.link, this.id, signal)).#data;
    for (const { key } of this.lastPoints) this.#metricKeys.add(key);
  }

  /** The key under which the server holds a metric. */
  storedKey(key: string): string {
    if (!this.#metricKeys.has(key) && this.#metricKeys.has(substituteKey(key)) && this.#collides(key)) {
      this.#substitutes.set(key, substituteKey(key));
    }
    return this.#substitutes.get(key) ?? key;
  }

  /** Every point of a stored key, in the order in which they were logged. */
  async history(key: string, signal: AbortSignal): Promise<Point[]> {
    const pages: Point[][] = [];
    const query: Record<string, string> = { run_id: this.id, metric_key: key, max_results: String(POINTS_PER_PAGE) };
    do {
      const page = await this.#insist(
        () => this.link.client.get('metrics/get-history', query, historyPage, signal),
        signal,
      );
      pages.push(page.metrics);
      query.page_token = (page.metrics.length > 0 && page.next_page_token) || '';
    } while (query.page_token);
    return pages.flat().sort((a, b) => a.timestamp - b.timestamp);
  }

  /** Returns how many points the server refused. After an error, call it again with the same objects. */
  async logPoints(batch: readonly Point[], signal: AbortSignal): Promise<number> {
    await this.#log('metrics', batch, signal);
    return batch.filter((point) => this.#settled.get(point) === 'refused').length;
  }

  async logTexts(
    kind: 'params' | 'tags',
    pairs: Iterable<readonly [string, string]>,
    signal: AbortSignal,
  ): Promise<void> {
    const entries = Array.from(pairs, ([key, value]) => ({ key, value }));
    await this.#log(kind, entries, signal);
    for (const { key, value } of entries) this.#data[kind].set(key, value);
  }

  putArtifact(path: string, bytes: Uint8Array, signal: AbortSignal): Promise<void> {
    return this.#insist(() => this.link.client.putArtifact(this.info.artifact_uri, path, bytes, signal), signal);
  }

  async setStatus(status: 'RUNNING' | 'FINISHED' | 'KILLED' | 'FAILED', signal: AbortSignal): Promise<void> {
    const update = { run_id: this.id, status, end_time: status === 'RUNNING' ? undefined : Date.now() };
    await this.link.client.post('runs/update', update, v.unknown(), signal);
  }

  async #log(kind: Kind, given: readonly Entry[], signal: AbortSignal): Promise<void> {
    const entries = given.filter((entry) => !this.#settled.has(entry));
    const keys = [...new Set(entries.map(({ key }) => key))];
    const [key] = keys;
    if (key === undefined) return;
    const logInTurn = async (isFirst: (entry: Entry, index: number) => boolean): Promise<void> => {
      await this.#log(kind, entries.filter(isFirst), signal);
      await this.#log(kind, entries, signal);
    };
    const isInFirstHalf = (_entry: Entry, index: number): boolean => index < entries.length / 2;
    const badKey = keys.find((each) => this.#badKeys.has(each));
    if (keys.length > 1 && badKey !== undefined) return logInTurn((entry) => entry.key !== badKey);
    const isTooBig =
      entries.length > MOST_ENTRIES[kind] || new Blob([JSON.stringify(entries)]).size > MOST_REQUEST_BYTES;
    if (isTooBig && entries.length > 1) return logInTurn(isInFirstHalf);

    try {
      const pauses = keys.length > 1 || badKey !== undefined ? [] : RETRY_PAUSES_SECS;
      await this.#insist(() => this.#post(kind, entries, signal), signal, pauses);
      for (const each of keys) this.#badKeys.delete(each);
    } catch (error) {
      const status = error instanceof MlflowRefusal ? error.status : undefined;
      if (!(error instanceof LastingFailure) && status !== 400 && status !== 413) throw error;
      if (status === 413 && entries.length > 1) return logInTurn(isInFirstHalf);
      // The server does not say reliably which key is at fault, so bisection finds it.
      const firstKeys = new Set(keys.slice(0, keys.length / 2));
      if (keys.length > 1) return logInTurn((entry) => firstKeys.has(entry.key));
      if (kind === 'metrics' && error instanceof LastingFailure && !this.#substitutes.has(key) && this.#collides(key)) {
        this.#substitutes.set(key, substituteKey(key));
        this.link.warn(
          `collides ${key}`,
          `MLflow's file store cannot hold both a key and the keys under it, so "${key}" is sent as "${substituteKey(key)}".`,
        );
        return this.#log(kind, entries, signal);
      }
      this.#badKeys.add(key);
      this.link.warn(`refused ${key}`, `MLflow refused "${key}": ${messageOf(error)}`);
      for (const entry of entries) if (!this.#settled.has(entry)) this.#settled.set(entry, 'refused');
    }
  }

  async #post(kind: Kind, given: readonly Entry[], signal: AbortSignal): Promise<void> {
    if (kind === 'metrics') await this.#resolveDoubt(signal);
    const entries = given.filter((entry) => !this.#settled.has(entry));
    // MLflow takes a value of the wrong JSON type with silent damage, and needs NaN and the infinities as text.
    const spelled = entries.map(({ key, value, ...rest }) => ({
      ...rest,
      key: kind === 'metrics' ? this.storedKey(key) : key,
      value: Number.isFinite(value) ? value : String(value),
    }));
    try {
      await this.link.client.post('runs/log-batch', { run_id: this.id, [kind]: spelled }, v.unknown(), signal);
    } catch (error) {
      if (kind === 'metrics' && !(error instanceof RefusedError)) this.#inDoubt = entries as Point[];
      throw error;
    }
    for (const entry of entries) this.#settled.set(entry, 'stored');
    if (kind === 'metrics') for (const { key } of spelled) this.#metricKeys.add(key);
  }

  /**
   * A point must not be sent twice: the file store would keep both, and the SQL store refuses a repeated NaN. Both store
   * a request's points in order, so each key's last point shows how far a failed request got.
   */
  async #resolveDoubt(signal: AbortSignal): Promise<void> {
    if (this.#inDoubt.length === 0) return;
    await this.reload(signal).catch((error) => {
      if (!(error instanceof RefusedError)) throw error;
    });
    const lastByKey = new Map(this.lastPoints.map((point) => [point.key, point]));
    const arrived = new Set<string>();
    for (const point of this.#inDoubt.toReversed()) {
      const last = lastByKey.get(this.storedKey(point.key));
      if (last?.step === point.step && last.timestamp === point.timestamp) arrived.add(point.key);
      if (arrived.has(point.key)) this.#settled.set(point, 'stored');
    }
    this.#inDoubt = [];
  }

  /**
   * Distinguishes a request that the server cannot carry out from a server that is down. After each failure it sends an
   * empty batch. If that fails too, its error reaches the outbox, which waits for the server for as long as it takes.
   */
  async #insist<Result>(
    request: () => Promise<Result>,
    signal: AbortSignal,
    pauses = RETRY_PAUSES_SECS,
  ): Promise<Result> {
    try {
      return await request();
    } catch (error) {
      if (error instanceof RefusedError || signal.aborted) throw error;
      await this.link.client.post('runs/log-batch', { run_id: this.id, metrics: [] }, v.unknown(), signal);
      if (pauses.length === 0) throw new LastingFailure(messageOf(error));
      await systemClock.sleep(pauses[0]!);
      return this.#insist(request, signal, pauses.slice(1));
    }
  }

  #collides(key: string): boolean {
    return [...this.#metricKeys].some((other) => collideAsPaths(key, other));
  }
}

/** A request has failed again and again, while the server answered others. */
class LastingFailure extends RefusedError {}
