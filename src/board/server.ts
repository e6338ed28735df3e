// The dashboard's server. No request names a file: it answers with its own page, and with what it has read from run logs.
import { once } from 'node:events';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import type { AddressInfo } from 'node:net';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { getRequestListener } from '@hono/node-server';
import { Hono } from 'hono';
import { secureHeaders } from 'hono/secure-headers';
import { getMimeType } from 'hono/utils/mime';
import { InvalidArgumentError, NotFoundError } from '../runtime/errors.js';
import { chartsOf } from './charts.js';
import { summarize } from './summarize.js';
import { WatchedRuns } from './watched-runs.js';

const LOOPBACK = '127.0.0.1';
const USUAL_PORT = 6060;

/** Another site can point its own name at loopback, but must still ask by that name. Any port passes, for tunnels. */
const LOOPBACK_HOST = /^(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/i;

export interface Board {
  readonly url: string;
  close(): Promise<void>;
}

/** Serves the runs in or below `folders`. Without a port it takes the usual one, or any free one if that is in use. */
export async function startBoard(folders: readonly string[], port?: number): Promise<Board> {
  for (const folder of folders) {
    if (statSync(folder, { throwIfNoEntry: false })?.isDirectory()) continue;
    throw new NotFoundError(`There is no folder ${folder}. Give a model folder, or a folder that holds some.`);
  }
  const app = createApp(new WatchedRuns(folders.map((folder) => join(folder, '.')))); // `join` drops a final slash
  const server = createServer(getRequestListener(app.fetch, { overrideGlobalObjects: false }));
  const listen = (on: number): Promise<unknown> => once(server.listen(on, LOOPBACK), 'listening');
  await listen(port ?? USUAL_PORT).catch((cause: NodeJS.ErrnoException) => {
    if (port === undefined) return listen(0);
    const fault = cause.code === 'EADDRINUSE' ? 'is in use' : `cannot be used (${cause.code})`;
    throw new InvalidArgumentError(`Port ${port} ${fault}. Choose another with --port, or leave it out.`, { cause });
  });
  return {
    url: `http://${LOOPBACK}:${(server.address() as AddressInfo).port}/`,
    async close() {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
}

function createApp(runs: WatchedRuns): Hono {
  const app = new Hono();
  app.use(
    secureHeaders({
      contentSecurityPolicy: { defaultSrc: ["'self'"], baseUri: ["'none'"] },
      strictTransportSecurity: false,
    }),
  );
  app.use(async (context, next) => {
    const host = context.req.header('host') ?? '';
    if (!LOOPBACK_HOST.test(host)) return context.text('This dashboard answers only as localhost.', 403);
    context.header('cache-control', 'no-store');
    return next();
  });

  app.get('/api/runs', async (context) => {
    await runs.refresh();
    return context.json(runs.all.map(summarize));
  });
  app.get('/api/charts', (context) => {
    const { from, to, filter = '' } = context.req.query();
    const hidden = context.req.queries('hide') ?? [];
    const range = { from: Number(from) || Number.NEGATIVE_INFINITY, to: Number(to) || Number.POSITIVE_INFINITY };
    const shown = runs.all.filter(({ folder }) => !hidden.includes(folder));
    return context.json(chartsOf(shown, range, filter));
  });

  for (const file of pageFiles()) {
    const content = readFileSync(file, 'utf8');
    const route = file.endsWith('index.html') ? '/' : `/${basename(file)}`;
    app.get(route, (context) => context.body(content, 200, { 'content-type': getMimeType(file)! }));
  }
  return app;
}

function pageFiles(): string[] {
  const folder = fileURLToPath(new URL('page', import.meta.url));
  const own = readdirSync(folder).filter((name) => /\.(html|css|js|svg)$/.test(name));
  const { resolve } = createRequire(import.meta.url);
  return [
    ...own.map((name) => join(folder, name)),
    resolve('uplot/dist/uPlot.iife.min.js'),
    resolve('uplot/dist/uPlot.min.css'),
  ];
}
