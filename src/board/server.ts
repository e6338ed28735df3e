// The dashboard's server: where it listens, whom it answers, and the files of its page.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { getRequestListener } from '@hono/node-server';
import { Hono, type MiddlewareHandler } from 'hono';
import { NONCE, secureHeaders } from 'hono/secure-headers';
import { timingSafeEqual } from 'hono/utils/buffer';
import { getMimeType } from 'hono/utils/mime';
import { InvalidArgumentError } from '../runtime/errors.js';
import { apiRoutes } from './routes.js';
import { WatchedRuns } from './watched-runs.js';

const LOOPBACK = '127.0.0.1';
const USUAL_PORT = 6060;
const TOKEN_BYTES = 24;
/** An address may list hundreds of runs by name. */
const LONGEST_HEADER_BYTES = 2 ** 20;

/**
 * Another site can point its own name at loopback, but its requests still carry that name as their host. Any port is
 * accepted, for tunnels.
 */
const LOOPBACK_HOST = /^(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/i;

/** The page's libraries, under the names that its import map gives them. */
const LIBRARIES = { 'preact.js': 'preact', 'hooks.js': 'preact/hooks', 'jsx-runtime.js': 'preact/jsx-runtime' };

interface Board {
  /** The address to open, with the secret token. */
  readonly url: string;
  close(): Promise<void>;
}

/**
 * Serves the runs in or below `folders`, which need not exist yet. Without a port it takes the usual one, or any free
 * one if that is in use.
 */
export async function startBoard(folders: readonly string[], port?: number): Promise<Board> {
  for (const folder of folders) {
    if (!statSync(folder, { throwIfNoEntry: false })?.isFile()) continue;
    throw new InvalidArgumentError(`${folder} is a file. Give a model folder, or a folder that holds some.`);
  }
  const token = randomBytes(TOKEN_BYTES).toString('hex');
  const app = createApp(new WatchedRuns(folders.map((folder) => join(folder, '.'))), token); // `join` drops a final slash
  const listener = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  const server = createServer({ maxHeaderSize: LONGEST_HEADER_BYTES }, listener);
  const listen = (on: number): Promise<unknown> => once(server.listen(on, LOOPBACK), 'listening');
  await listen(port ?? USUAL_PORT).catch((cause: NodeJS.ErrnoException) => {
    if (port === undefined) return listen(0);
    const fault = cause.code === 'EADDRINUSE' ? 'is in use' : `cannot be used (${cause.code})`;
    throw new InvalidArgumentError(`Port ${port} ${fault}. Choose another with --port, or leave it out.`, { cause });
  });
  return {
    url: `http://${LOOPBACK}:${(server.address() as AddressInfo).port}/?token=${token}`,
    async close() {
      server.close().closeAllConnections();
      await once(server, 'close');
    },
  };
}

/**
 * The token arrives as the parameter `token`, or as the first part of the path, which a script's own imports inherit.
 * There is no cookie, because a browser would send it to every other port of this machine too.
 */
const admit =
  (token: string): MiddlewareHandler =>
  async (context, next) => {
    const { req } = context;
    const host = req.header('host') ?? '';
    context.header('cache-control', 'no-store');
    if (!LOOPBACK_HOST.test(host)) return context.text('This dashboard answers only as localhost.', 403);
    if (!(await timingSafeEqual(token, req.query('token') ?? req.path.split('/')[1]!))) {
      return context.text('This dashboard needs its token. Open the whole address that "hookstep board" printed.', 403);
    }
    if (!['GET', 'HEAD'].includes(req.method) && req.header('origin') !== `http://${host}`) {
      return context.text("A command must come from the dashboard's own page.", 403);
    }
    return next();
  };

function createApp(runs: WatchedRuns, token: string): Hono {
  const self = ["'self'"];
  const app = new Hono().use(
    secureHeaders({
      contentSecurityPolicy: { defaultSrc: self, scriptSrc: [...self, NONCE], baseUri: ["'none'"] },
      strictTransportSecurity: false,
    }),
    admit(token),
  );
  const folder = fileURLToPath(new URL('page', import.meta.url));
  const page = readFileSync(join(folder, 'index.html'), 'utf8').replaceAll('$TOKEN', token);
  app.get('/', (context) => context.html(page.replace('$NONCE', context.get('secureHeadersNonce')!)));
  app.route('/api', apiRoutes(runs));

  const { resolve } = createRequire(import.meta.url);
  const own = readdirSync(folder).filter((name) => /\.(css|js|svg)$/.test(name));
  const files = [
    ...own.map((name) => [name, join(folder, name)] as const),
    ...Object.entries(LIBRARIES).map(([name, specifier]) => [`lib/${name}`, resolve(specifier)] as const),
  ];
  for (const [name, file] of files) {
    const content = readFileSync(file, 'utf8');
    app.get(`/${token}/${name}`, (context) => context.body(content, 200, { 'content-type': getMimeType(name)! }));
  }
  return app;
}
