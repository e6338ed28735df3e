import { messageOf } from '../../runtime/errors.js';
import { log } from '../../runtime/logger.js';
import { checkOptions, is, rule } from '../../runtime/options.js';
import { Callback } from '../callback.js';
import type { Logs } from '../events.js';

/** The options of {@link RemoteMonitor}. */
export interface RemoteMonitorOptions {
  /** The server. The default is `http://localhost:9000`. */
  readonly root?: string | undefined;
  /** The path on the server to post to. The default is `/publish/epoch/end/`. */
  readonly path?: string | undefined;
  /** The form field that holds the JSON. The default is `data`. */
  readonly field?: string | undefined;
  readonly headers?: Readonly<Record<string, string>> | undefined;
  /** Sends the JSON as the whole body, in place of a form. */
  readonly sendAsJson?: boolean | undefined;
  /** How long one request may take, and how long the end of a call waits for those still to send. The default is 5. */
  readonly timeoutSecs?: number | undefined;
}

const isServer = rule(
  'an http or https address',
  (value) => typeof value === 'string' && URL.canParse(value) && /^https?:$/.test(new URL(value).protocol),
);

/**
 * Posts each epoch's number and logs to a server, in order. Training does not wait for the server, and continues if a
 * request fails.
 */
export class RemoteMonitor extends Callback {
  readonly name: string = 'RemoteMonitor';
  readonly #options: RemoteMonitorOptions;
  readonly #timeoutMs: number;
  #sending: Promise<void> = Promise.resolve();
  #giveUpAtMs = Number.POSITIVE_INFINITY;
  #lost = 0;

  constructor(options: RemoteMonitorOptions = {}) {
    super();
    checkOptions(this.name, options, {
      root: isServer,
      path: is.string,
      field: is.nonEmptyString,
      headers: is.object,
      sendAsJson: is.boolean,
      timeoutSecs: is.positive,
    });
    this.#options = options;
    this.#timeoutMs = 1000 * (options.timeoutSecs ?? 5);
  }

  override onEpochEnd(epoch: number, logs: Logs): void {
    if (this.session.isReplay) return;
    const json = JSON.stringify({ epoch, ...logs });
    this.#sending = this.#sending
      .then(() => this.#post(json))
      .catch((error: Error) => {
        if (++this.#lost > 1) return;
        log.warn(`RemoteMonitor could not post epoch ${epoch}: ${messageOf(error.cause ?? error)}.`);
      });
  }

  override async close(): Promise<void> {
    this.#giveUpAtMs = performance.now() + this.#timeoutMs;
    await this.#sending;
    if (this.#lost > 1) log.warn(`RemoteMonitor could not post ${this.#lost} epochs in all.`);
    this.#giveUpAtMs = Number.POSITIVE_INFINITY;
    this.#lost = 0;
  }

  async #post(json: string): Promise<void> {
    const { root = 'http://localhost:9000', path = '/publish/epoch/end/', field = 'data', sendAsJson } = this.#options;
    const timeLeftMs = Math.min(this.#timeoutMs, this.#giveUpAtMs - performance.now());
    if (timeLeftMs <= 0) throw new Error('the server is too slow');
    const headers = new Headers(this.#options.headers);
    if (sendAsJson && !headers.has('content-type')) headers.set('content-type', 'application/json');
    const response = await fetch(root.replace(/\/$/, '') + path.replace(/^(?=[^/])/, '/'), {
      method: 'POST',
      headers,
      body: sendAsJson ? json : new URLSearchParams({ [field]: json }),
      // The headers may hold credentials, which are for this server only.
      redirect: 'error',
      signal: AbortSignal.timeout(Math.ceil(timeLeftMs)),
    });
    await response.body?.cancel();
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
  }
}
