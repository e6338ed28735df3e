import type { HttpClient } from './http.js';

export function createHttpClient(): HttpClient {
  return async (url, { method, headers, body, signal }) => {
    const response = await fetch(url, { method, headers, signal, body: body as BodyInit, redirect: 'manual' }).catch(
      (cause) => {
        throw new Error('the request did not get through', { cause });
      },
    );
    const retryAfterSecs = Number(response.headers.get('retry-after')) || 0;
    return { status: response.status, text: await response.text(), retryAfterSecs };
  };
}
