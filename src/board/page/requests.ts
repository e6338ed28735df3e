// How the page talks to its server. It asks for the list of runs every second, and for the rest when a run has changed.
import { useEffect, useRef, useState } from 'preact/hooks';
import type { CommandAnswer, RunListing } from './api.js';

const POLL_EVERY_MS = 1000;
/** A server that hangs never refuses a request, so only a deadline reveals it. */
const POLL_TIMEOUT_MS = 5000;
const ANSWER_TIMEOUT_MS = 30_000;

const token = new URLSearchParams(location.search).get('token') ?? '';

type Parameters = Record<string, string | number | undefined>;

/** `listed` may repeat a key. */
export function apiPath(route: string, parameters: Parameters = {}, listed: readonly [string, string][] = []): string {
  const given = Object.entries(parameters).flatMap(([key, value]) => (value === undefined ? [] : [[key, `${value}`]]));
  return `api/${route}?${new URLSearchParams([['token', token], ...given, ...listed])}`;
}

const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

async function get<Answer>(path: string, timeoutMs: number): Promise<Answer> {
  const response = await fetch(path, { signal: AbortSignal.timeout(timeoutMs) });
  if (!response.ok) throw new Error(await response.text(), { cause: response.status });
  return response.json();
}

/** A server that `refuses` the page's token has been restarted, and so has a new one. */
export type Connection = 'fine' | 'silent' | 'refuses';

export function useRuns(): { runs: readonly RunListing[] | undefined; connection: Connection } {
  const [runs, setRuns] = useState<readonly RunListing[]>();
  const [connection, setConnection] = useState<Connection>('fine');
  useEffect(() => {
    void (async () => {
      for (let last = ''; ; await sleep(POLL_EVERY_MS)) {
        if (document.hidden) continue;
        try {
          const latest = await get<RunListing[]>(apiPath('runs'), POLL_TIMEOUT_MS);
          if (JSON.stringify(latest) !== last) setRuns(latest);
          last = JSON.stringify(latest);
          setConnection('fine');
        } catch (error) {
          setConnection((error as Error).cause === 403 ? 'refuses' : 'silent');
        }
      }
    })();
  }, []);
  return { runs, connection };
}

/**
 * The answer to `path`, asked for again when it or `revision` changes, and not at all without a path. The last answer
 * stays until the next has come. One request is under way at a time, so a dragged slider builds up no queue.
 */
export function useAnswer<Answer>(path: string | undefined, revision: string): Answer | undefined {
  const [answer, setAnswer] = useState<Answer>();
  const state = useRef({ wanted: undefined as { path: string } | undefined, isAsking: false }).current;
  const ask = async (): Promise<void> => {
    state.isAsking = true;
    for (let answered: object | undefined; state.wanted && state.wanted !== answered; ) {
      const { wanted } = state;
      try {
        setAnswer(await get<Answer>(wanted.path, ANSWER_TIMEOUT_MS));
        answered = wanted;
      } catch {
        await sleep(POLL_EVERY_MS);
      }
    }
    state.isAsking = false;
  };
  useEffect(() => {
    state.wanted = path === undefined ? undefined : { path };
    if (!state.isAsking) void ask();
    return () => {
      state.wanted = undefined;
    };
  }, [path, revision]);
  return answer;
}

/** Resolves once the command has taken effect, and rejects with the reason if it is refused. */
export async function sendCommand(run: string, action: string, value?: string): Promise<CommandAnswer> {
  const request = { method: 'POST', body: JSON.stringify({ action, value }) };
  const response = await fetch(apiPath('command', { run }), request).catch(() => {
    throw new Error("The dashboard's server does not answer.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}
