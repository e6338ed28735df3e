// MLflow's `log-batch` call, which refuses a whole request for one bad entry and mangles values of the wrong JSON type.
import * as v from 'valibot';
import { type MlflowClient, MlflowRefusal } from './mlflow-client.js';

export interface MetricEntry {
  readonly key: string;
  readonly value: number;
  readonly step: number;
  /** Whole milliseconds. A point that is sent again with the same one is stored once. */
  readonly timestamp: number;
}

export interface TextEntry {
  readonly key: string;
  readonly value: string;
}

type Entry = MetricEntry | TextEntry;
type Kind = 'metrics' | 'params' | 'tags';

const MOST_ENTRIES: Record<Kind, number> = { metrics: 1000, params: 100, tags: 100 };
/** The server declares a limit of 1,000,000. */
const MOST_REQUEST_BYTES = 900_000;
const LONGEST_KEY = 250;

export const METRICS_PER_BATCH: number = MOST_ENTRIES.metrics;

/** The nearest key that MLflow accepts. It must also be a plain relative path. */
export function acceptedKey(key: string): string {
  const characters = [...key.replace(/[^\p{L}\p{N}_\-.:/ ]/gu, '_')].slice(0, LONGEST_KEY);
  const parts = characters.join('').split('/').filter(Boolean);
  return parts.map((part) => part.replace(/^\.$|^\.\./, '_')).join('/') || '_';
}

const spellNonFinite = ({ value, ...rest }: Entry): object => ({
  ...rest,
  value: Number.isFinite(value) ? value : String(value),
});

export class BatchLogger {
  /** The server refuses a NaN that it already has. These were sent before, perhaps with success. */
  readonly #sentNans = new WeakSet<Entry>();

  constructor(
    private readonly client: MlflowClient,
    private readonly runId: string,
    private readonly onRefusal: (key: string, reason: string) => void,
  ) {}

  /** Sends any number of entries, and gives how many were refused. It is safe to repeat. */
  async log(kind: Kind, entries: readonly Entry[], signal: AbortSignal): Promise<number> {
    if (entries.length === 0) return 0;
    const logInTurn = async ([first, second]: Parts): Promise<number> =>
      (await this.log(kind, first, signal)) + (await this.log(kind, second, signal));

    // A request that repeats a NaN is refused whole, so NaNs travel alone.
    const [numbers, nans] = partition(entries, ({ value }) => !Number.isNaN(value));
    if (numbers.length > 0 && nans.length > 0) return logInTurn([numbers, nans]);
    const content = { run_id: this.runId, [kind]: entries.map(spellNonFinite) };
    const isTooBig =
      entries.length > MOST_ENTRIES[kind] || new Blob([JSON.stringify(content)]).size > MOST_REQUEST_BYTES;
    if (isTooBig && entries.length > 1) return logInTurn(halves(entries));

    const isRepeatedNan = nans.some((entry) => this.#sentNans.has(entry));
    for (const entry of nans) this.#sentNans.add(entry);
    try {
      await this.client.post('runs/log-batch', content, v.unknown(), signal);
      return 0;
    } catch (error) {
      if (!(error instanceof MlflowRefusal) || (error.status !== 400 && error.status !== 413)) throw error;
      if (error.status === 400 && isRepeatedNan) return 0;
      for (const entry of nans) this.#sentNans.delete(entry);
      if (error.status === 413 && entries.length > 1) return logInTurn(halves(entries));

      // The server does not say reliably which key is at fault, so it is found by bisection.
      const keys = [...new Set(entries.map(({ key }) => key))];
      const firstKeys = new Set(keys.slice(0, keys.length / 2));
      if (keys.length > 1) return logInTurn(partition(entries, ({ key }) => firstKeys.has(key)));
      this.onRefusal(keys[0]!, error.message);
      return entries.length;
    }
  }
}

type Parts = readonly [first: Entry[], second: Entry[]];

function partition(entries: readonly Entry[], isFirst: (entry: Entry, index: number) => boolean): Parts {
  return [entries.filter(isFirst), entries.filter((entry, index) => !isFirst(entry, index))];
}

const halves = (entries: readonly Entry[]): Parts => partition(entries, (_entry, index) => index < entries.length / 2);
