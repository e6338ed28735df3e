// Speaks to an MLflow tracking server. The credentials stay in this file: no message that leaves it holds them.
import * as v from 'valibot';
import { environmentVariable } from '#platform/runtime/host';
import { createHttpClient } from '#platform/sinks/mlflow/http';
import { InvalidArgumentError } from '../../runtime/errors.js';
import { RefusedError } from '../outbox.js';
import type { HttpRequest } from './http.js';

/** Where an MLflow server is, and how to be let in. */
export interface MlflowAddress {
  /** An `http:` or `https:` address. The default is `MLFLOW_TRACKING_URI`. */
  readonly trackingUri?: string | undefined;
  /** The default is `MLFLOW_TRACKING_TOKEN`. */
  readonly token?: string | undefined;
  /** With `password`, it wins over a token. The default is `MLFLOW_TRACKING_USERNAME`. */
  readonly username?: string | undefined;
  /** The default is `MLFLOW_TRACKING_PASSWORD`. */
  readonly password?: string | undefined;
}

/** Those after which MLflow's own client tries again. */
const PASSING_STATUSES = new Set([408, 429, 500, 502, 503, 504]);
const LONGEST_QUOTE = 300;

const jsonText = <Schema extends v.GenericSchema>(schema: Schema) => v.pipe(v.string(), v.parseJson(), schema);
const errorBody = jsonText(v.object({ error_code: v.optional(v.string()), message: v.optional(v.string()) }));

/** The server understood a request and said no. */
export class MlflowRefusal extends RefusedError {
  constructor(
    message: string,
    readonly status: number,
    readonly code: string | undefined,
  ) {
    super(message);
  }
}

export class MlflowClient {
  /** The server's address, without credentials. */
  readonly address: string;
  readonly #send = createHttpClient();
  readonly #headers: Record<string, string> = {};
  readonly #secrets: string[];
  #quietUntilMs = 0;

  constructor(options: MlflowAddress) {
    const url = parseAddress(options.trackingUri ?? environmentVariable('MLFLOW_TRACKING_URI'));
    this.address = url.origin + url.pathname.replace(/\/+$/, '');
    const username =
      options.username ?? (percentDecoded(url.username) || environmentVariable('MLFLOW_TRACKING_USERNAME'));
    const password =
      options.password ?? (percentDecoded(url.password) || environmentVariable('MLFLOW_TRACKING_PASSWORD'));
    const token = options.token?.trim() ?? environmentVariable('MLFLOW_TRACKING_TOKEN');
    const basic =
      username && password && btoa(String.fromCharCode(...new TextEncoder().encode(`${username}:${password}`)));
    if (token && /[^ -~]/.test(token)) {
      throw new InvalidArgumentError("MLflow's token has a line break or another character that no header can carry.");
    }
    if (basic || token) this.#headers.authorization = basic ? `Basic ${basic}` : `Bearer ${token}`;
    this.#secrets = [basic, password, token].filter((secret): secret is string => Boolean(secret));
  }

  async get<Answer>(
    route: string,
    query: Record<string, string>,
    answer: v.GenericSchema<unknown, Answer>,
    signal: AbortSignal,
  ): Promise<Answer> {
    const path = `mlflow/${route}?${new URLSearchParams(query)}`;
    return parseAnswer(answer, await this.#request(path, { method: 'GET', headers: {}, body: undefined, signal }));
  }

  async post<Answer>(
    route: string,
    content: object,
    answer: v.GenericSchema<unknown, Answer>,
    signal: AbortSignal,
  ): Promise<Answer> {
    const request = { headers: { 'content-type': 'application/json' }, body: JSON.stringify(content), signal };
    return parseAnswer(answer, await this.#request(`mlflow/${route}`, { method: 'POST', ...request }));
  }

  async putArtifact(path: string, body: Uint8Array, signal: AbortSignal): Promise<void> {
    const headers = { 'content-type': 'application/octet-stream' };
    const encoded = path.split('/').map(encodeURIComponent).join('/');
    await this.#request(`mlflow-artifacts/artifacts/${encoded}`, { method: 'PUT', headers, body, signal });
  }

  async #request(path: string, request: HttpRequest): Promise<string> {
    if (Date.now() < this.#quietUntilMs) throw new Error('it asked to be left alone for a while');
    const headers = { ...this.#headers, ...request.headers };
    const { status, text, retryAfterSecs } = await this.#send(`${this.address}/api/2.0/${path}`, {
      ...request,
      headers,
    });
    if (status >= 200 && status < 300) return text;

    const parsed = v.safeParse(errorBody, text);
    const { error_code: code, message } = parsed.success ? parsed.output : {};
    const account = `it answered ${status}${message ? ` (${this.#quote(message)})` : ''}`;
    if (PASSING_STATUSES.has(status)) {
      this.#quietUntilMs = Date.now() + retryAfterSecs * 1000;
      throw new Error(account);
    }
    const remedy =
      status === 401 || status === 403 ? '. Check MLFLOW_TRACKING_TOKEN, or the user name and password' : '';
    throw new MlflowRefusal(account + remedy, status, code);
  }

  /** Proxies are known to echo the credentials that they refuse. */
  #quote(message: string): string {
    const safe = this.#secrets.reduce((text, secret) => text.replaceAll(secret, '***'), message);
    return safe.replace(/[\s\p{Cc}]+/gu, ' ').slice(0, LONGEST_QUOTE);
  }
}

/** The address is not quoted in these errors, since it may hold a password. */
function parseAddress(uri: string | undefined): URL {
  if (uri === undefined) {
    throw new InvalidArgumentError('MlflowSink has no address. Give it "trackingUri", or set MLFLOW_TRACKING_URI.');
  }
  if (/^\s*https?:\/\//i.test(uri) && URL.canParse(uri)) return new URL(uri);
  throw new InvalidArgumentError(
    'The MLflow tracking URI must be the address of a server, such as http://127.0.0.1:5000. ' +
      'To log to a folder or a database, put `mlflow server` in front of it.',
  );
}

/** Unlike `decodeURIComponent`, it takes a stray `%` as itself. */
function percentDecoded(text: string): string {
  return new URLSearchParams(`text=${text.replace(/[+&]/g, encodeURIComponent)}`).get('text') ?? '';
}

function parseAnswer<Answer>(schema: v.GenericSchema<unknown, Answer>, text: string): Answer {
  const parsed = v.safeParse(jsonText(schema), text);
  if (parsed.success) return parsed.output;
  throw new RefusedError("its answer is not an MLflow server's");
}
