// Node's own client, because `fetch` cannot be given the certificates that MLflow's variables name.
import { readFileSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import { InvalidArgumentError, messageOf } from '../../runtime/errors.js';
import { environmentVariable } from '../../runtime/host.node.js';
import type { HttpClient } from './http.js';

export function createHttpClient(): HttpClient {
  const clientCertificate = fileNamedBy('MLFLOW_TRACKING_CLIENT_CERT_PATH');
  const identity = { cert: clientCertificate, key: clientCertificate };
  const connection = {
    ca: fileNamedBy('MLFLOW_TRACKING_SERVER_CERT_PATH'),
    rejectUnauthorized: !/^(true|1)$/i.test(environmentVariable('MLFLOW_TRACKING_INSECURE_TLS') ?? ''),
    timeout: 1000 * (Number(environmentVariable('MLFLOW_HTTP_REQUEST_TIMEOUT')) || 120),
  };
  return async (url, { body, isTrusted, ...options }) => {
    const { request } = await (url.startsWith('https:') ? import('node:https') : import('node:http'));
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const outgoing = request(url, { ...connection, ...(isTrusted && identity), ...options }, resolve);
      outgoing.on('timeout', () => outgoing.destroy(new Error('no answer came')));
      outgoing.on('error', (error: NodeJS.ErrnoException) => reject(new Error(error.message || error.code)));
      outgoing.end(body);
    });
    const retryAfterSecs = Number(response.headers['retry-after']) || 0;
    return { status: response.statusCode ?? 0, text: await text(response), retryAfterSecs };
  };
}

function fileNamedBy(variable: string): Buffer | undefined {
  const path = environmentVariable(variable);
  try {
    return path === undefined ? undefined : readFileSync(path);
  } catch (cause) {
    throw new InvalidArgumentError(`${variable} must name a certificate file: ${messageOf(cause)}`, { cause });
  }
}
