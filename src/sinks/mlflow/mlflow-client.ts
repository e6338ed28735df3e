// Speaks to an MLflow tracking server. The credentials stay in this file: no message that leaves it holds them.
import * as v from 'valibot';
import { environmentVariable } from '#platform/runtime/host';
import { createHttpClient } from '#platform/sinks/mlflow/http';
import { InvalidArgumentError } from '../../runtime/errors.js';
import { jsonText } from '../../runtime/saved-state.js';
import { RefusedError } from '../outbox.js';
import type { HttpRequest, HttpResponse } from './http.js';

/** Where an MLflow server is, and the credentials for it. */
export interface MlflowAddress {
  /** An `http:` or `https:` address. The default is `MLFLOW_TRACKING_URI`. */
  readonly trackingUri?: string | undefined;
  /** A bearer token. The default is `MLFLOW_TRACKING_TOKEN`. */
  readonly token?: string | undefined;
  /** With `password`, it takes precedence over a token. The default is `MLFLOW_TRACKING_USERNAME`. */
  readonly username?: string | undefined;
  /** The password for `username`. The default is `MLFLOW_TRACKING_PASSWORD`. */
  readonly password?: string | undefined;
  /** For a server with workspaces. The default is `MLFLOW_WORKSPACE`. */
  readonly workspace?: string | undefined;
}

/** The statuses after which MLflow's own client tries again. */
const TRANSIENT_STATUSES = new Set([408, 429, 500, 502, 503, 504]);
const LONGEST_QUOTE = 300;

const errorBody = jsonText(v.object({ error_code: v.optional(v.string()), message: v.optional(v.string()) }));

/** The server understood a request and rejected it. */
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
  /** Sent to every host. */
  readonly #headers: Record<string, string> = {};
  /** Sent to the tracking server alone. */
  readonly #credentials: Record<string, string> = {};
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
    const workspace = options.workspace?.trim() ?? environmentVariable('MLFLOW_WORKSPACE');
    for (const [name, value = ''] of Object.entries({ token, workspace })) {
      if (!/[^ -~]/.test(value)) continue;
      throw new InvalidArgumentError(
        `MLflow's ${name} has a line break or another character that no header can carry.`,
      );
    }
    if (workspace) this.#headers['x-mlflow-workspace'] = workspace;
    if (basic || token) this.#credentials.authorization = basic ? `Basic ${basic}` : `Bearer ${token}`;
    this.#secrets = [basic, password, token].filter((secret): secret is string => Boolean(secret));
  }

  async get<Answer>(
    route: string,
    query: Record<string, string>,
    answer: v.GenericSchema<unknown, Answer>,
    signal: AbortSignal,
  ): Promise<Answer> {
    const url = `${this.address}/api/2.0/mlflow/${route}?${new URLSearchParams(query)}`;
    return parseAnswer(answer, await this.#request(url, { method: 'GET', headers: {}, body: undefined, signal }));
  }

  async post<Answer>(
    route: string,
    content: object,
    answer: v.GenericSchema<unknown, Answer>,
    signal: AbortSignal,
  ): Promise<Answer> {
    const request = { headers: { 'content-type': 'application/json' }, body: JSON.stringify(content), signal };
    return parseAnswer(
      answer,
      await this.#request(`${this.address}/api/2.0/mlflow/${route}`, { method: 'POST', ...request }),
    );
  }

  /** Stores a file at `path` under a run's `artifact_uri`, which may name another host. */
  async putArtifact(artifactUri: string, path: string, body: Uint8Array, signal: AbortSignal): Promise<void> {
    const headers = { 'content-type': 'application/octet-stream' };
    const url = `${this.#artifactRoot(artifactUri)}/${path.split('/').map(encodeURIComponent).join('/')}`;
    await this.#request(url, { method: 'PUT', headers, body, signal });
  }

  /** As in MLflow's own client, `mlflow-artifacts:` takes from the tracking URI whatever it leaves out. */
  #artifactRoot(artifactUri: string): string {
    const uri = URL.canParse(artifactUri) ? new URL(artifactUri) : undefined;
    const path = uri?.pathname.replace(/\/+$/, '');
    if (uri?.protocol === 'http:' || uri?.protocol === 'https:') return uri.origin + path;
    if (uri?.protocol !== 'mlflow-artifacts:') {
      throw new RefusedError(
        `this run's artifacts are kept in ${uri?.protocol ?? 'file:'} storage, which the server does not serve. ` +
          'Start it with --serve-artifacts, and use a new experiment',
      );
    }
    const tracking = new URL(this.address);
    const prefix = this.address.slice(tracking.origin.length);
    return `${tracking.protocol}//${uri.host || tracking.host}${prefix}/api/2.0/mlflow-artifacts/artifacts${path}`;
  }

  async #request(url: string, request: Omit<HttpRequest, 'isTrusted'>): Promise<string> {
    const { origin } = new URL(url);
    const isTrusted = origin === new URL(this.address).origin;
    if (isTrusted && Date.now() < this.#quietUntilMs) throw new Error('it asked to be left alone for a while');
    const headers = { ...this.#headers, ...(isTrusted && this.#credentials), ...request.headers };
    const response = await this.#send(url, { ...request, headers, isTrusted });
    if (response.status >= 200 && response.status < 300) return response.text;
    if (isTrusted) this.#quietUntilMs = Date.now() + response.retryAfterSecs * 1000;
    throw this.#errorFor(response, isTrusted ? undefined : origin);
  }

  /** A plain `Error` means that the request is worth repeating. */
  #errorFor({ status, text }: HttpResponse, otherHost: string | undefined): Error {
    const parsed = v.safeParse(errorBody, text);
    const isPage = /^\s*</.test(text);
    const { error_code: code, message } = parsed.success ? parsed.output : { message: isPage ? '' : text.trim() };
    const account = `${otherHost ?? 'it'} answered ${status}${message ? ` (${this.#quote(message)})` : ''}`;
    // MLflow's own 404 has an error code. One without comes from a proxy that may not have found the server yet.
    if (status === 404 && code === undefined) return new Error(`${account}. Check the address`);
    if (TRANSIENT_STATUSES.has(status)) return new Error(account);
    return new MlflowRefusal(account + remedyFor(status, text, otherHost), status, code);
  }

  /** Proxies are known to echo the credentials that they refuse. */
  #quote(message: string): string {
    const safe = this.#secrets.reduce((text, secret) => text.replaceAll(secret, '***'), message);
    return safe.replace(/[\s\p{Cc}]+/gu, ' ').slice(0, LONGEST_QUOTE);
  }
}

function remedyFor(status: number, text: string, otherHost: string | undefined): string {
  if (/invalid host header/i.test(text)) return '. Start the server with this host name in --allowed-hosts';
  if (status !== 401 && status !== 403) return '';
  return otherHost
    ? '. Credentials are sent only to the tracking server'
    : '. Check MLFLOW_TRACKING_TOKEN, or the user name and password';
}

/** The address is not quoted in these errors, since it may hold a password. */
function parseAddress(uri: string | undefined): URL {
  if (uri === undefined) {
    throw new InvalidArgumentError('MlflowSink has no address. Give it "trackingUri", or set MLFLOW_TRACKING_URI.');
  }
  if (/^\s*https?:\/\//i.test(uri) && URL.canParse(uri)) return new URL(uri);
  if (/^\s*databricks(-uc)?\s*($|:)/i.test(uri)) {
    throw new InvalidArgumentError(
      "hookstep does not read Databricks profiles. Give the workspace's https address as the MLflow tracking URI, " +
        'a personal access token in MLFLOW_TRACKING_TOKEN, and an experiment name such as /Users/<you>/<name>.',
    );
  }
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
