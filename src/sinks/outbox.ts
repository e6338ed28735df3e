// The queue of what is to be sent to a server. It is bounded, and drains in the background, in batches, with retries.
import pRetry from 'p-retry';
import { messageOf } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { is, type Rules } from '../runtime/options.js';

/** How a sink treats a server that is slow or down. */
export interface DeliveryOptions {
  /** How many seconds to buffer points before sending them. The default is 1. */
  readonly intervalSecs?: number | undefined;
  /** How many points may wait. Beyond that the oldest are dropped. The default is 100,000. */
  readonly maxQueuedPoints?: number | undefined;
  /** How many seconds closing waits for the server. The default is 8, which is also the maximum. */
  readonly closeTimeoutSecs?: number | undefined;
}

export const DELIVERY_RULES: Rules<DeliveryOptions> = {
  intervalSecs: is.nonNegative,
  maxQueuedPoints: is.positiveInteger,
  closeTimeoutSecs: is.nonNegative,
};

const LONGEST_CLOSE_SECS = 8;

/** The longest pause is short enough for a server that has just come back to be tried again while closing. */
const BACK_OFF = { retries: Number.POSITIVE_INFINITY, minTimeout: 100, maxTimeout: 3000, randomize: true, unref: true };

/** A failure that a retry would not fix. */
export class RefusedError extends Error {}

/** The server's side of an outbox. */
interface Destination<Item> {
  /** How messages refer to it. It holds no credentials. */
  readonly label: string;
  readonly batchSize: number;
  /** Returns the number of items that the server refused. It is called again after any error but a `RefusedError`. */
  send(batch: readonly Item[], signal: AbortSignal): Promise<number>;
}

export class Outbox<Item> {
  readonly #destination: Destination<Item>;
  readonly #options: DeliveryOptions;
  readonly #abort = new AbortController();
  readonly #queue: Item[] = [];
  #timer: ReturnType<typeof setTimeout> | undefined;
  #draining: Promise<void> | undefined;
  #isDue = false;
  #dropped = 0;
  #cause: string | undefined;

  constructor(destination: Destination<Item>, options: DeliveryOptions) {
    this.#destination = destination;
    this.#options = options;
  }

  push(item: Item): void {
    const { maxQueuedPoints = 100_000, intervalSecs = 1 } = this.#options;
    if (this.#queue.length >= maxQueuedPoints) {
      // Dropping a share at a time keeps the cost of each push constant.
      this.#dropped += this.#queue.splice(0, Math.ceil(maxQueuedPoints / 100)).length;
      this.#cause ??= 'points came faster than it took them';
    }
    this.#queue.push(item);
    this.#timer ??= setTimeout(() => this.flush(), intervalSecs * 1000);
  }

  /** Starts sending now. */
  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#isDue = true;
    this.#draining ??= this.#drain().finally(() => {
      this.#draining = undefined;
    });
  }

  /** Runs `task` until it succeeds, is refused, or the time for closing is up. Returns its result, or `undefined`. */
  async persist<Result>(task: (signal: AbortSignal) => Promise<Result>): Promise<Result | undefined> {
    const { signal } = this.#abort;
    let result: Result | undefined;
    const attempt = async (): Promise<void> => {
      try {
        result = await task(signal);
      } catch (error) {
        if (signal.aborted) return;
        if (this.#cause === undefined) log.info(`The run goes on without waiting for ${this.#describe(error)}`);
        this.#cause = messageOf(error);
        if (!(error instanceof RefusedError)) throw error;
      }
    };
    await pRetry(attempt, { ...BACK_OFF, signal }).catch(() => {});
    return result;
  }

  /**
   * Sends what is left, for a bounded time, and logs one warning about all that was lost.
   * `finish` runs meanwhile, and names whatever else did not get through.
   */
  async close(finish: (drained: Promise<void>, secsLeft: number) => Promise<string[]> = async () => []): Promise<void> {
    const secs = Math.min(this.#options.closeTimeoutSecs ?? LONGEST_CLOSE_SECS, LONGEST_CLOSE_SECS);
    const deadline = setTimeout(() => this.#abort.abort(), secs * 1000);
    const drain = async (): Promise<void> => {
      do {
        this.flush();
        await this.#draining;
      } while (this.#queue.length > 0);
    };
    const drained = drain();
    const [, others] = await Promise.all([drained, finish(drained, secs)]);
    clearTimeout(deadline);
    const points = this.#dropped === 1 ? '1 point' : `${this.#dropped} points`;
    const lost = this.#dropped > 0 ? [points, ...others] : others;
    if (lost.length === 0) return;
    log.warn(
      `Dropped ${new Intl.ListFormat('en').format(lost)} for ${this.#describe(this.#cause ?? `no answer came within ${secs} s`)}`,
    );
  }

  #describe(cause: unknown): string {
    return `${this.#destination.label}: ${messageOf(cause)}`;
  }

  async #drain(): Promise<void> {
    while (this.#isDue && this.#queue.length > 0) {
      const batch = this.#queue.splice(0, this.#destination.batchSize);
      // Points that arrive during the last request wait for the next interval. Otherwise a fast server would get a
      // request for each step.
      this.#isDue = this.#queue.length > 0;
      const refused = await this.persist((signal) => this.#destination.send(batch, signal));
      if (refused && !this.#abort.signal.aborted) this.#cause ??= 'it refused them';
      this.#dropped += refused ?? batch.length;
    }
  }
}
