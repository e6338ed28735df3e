// One HTTP exchange, as both platforms carry it out.

export interface HttpRequest {
  readonly method: 'GET' | 'POST' | 'PUT';
  readonly headers: Readonly<Record<string, string>>;
  readonly body: string | Uint8Array | undefined;
  readonly signal: AbortSignal;
  /** Only the tracking server is shown the client's certificate. */
  readonly isTrusted: boolean;
}

export interface HttpResponse {
  readonly status: number;
  readonly text: string;
  readonly retryAfterSecs: number;
}

/** Redirects are not followed, so that credentials go to one server only. */
export type HttpClient = (url: string, request: HttpRequest) => Promise<HttpResponse>;
