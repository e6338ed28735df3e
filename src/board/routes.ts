// The requests that the page makes. None names a file: each is answered from what has been read of the run logs.
import { type Context, Hono } from 'hono';
import { HTTPException } from 'hono/http-exception';
import { HookstepError, messageOf } from '../runtime/errors.js';
import { parseCommand } from '../steering/command.js';
import { sendCommand } from '../steering/send-command.js';
import { chartOfTag, chartOfVital, listCharts } from './charts.js';
import { healthOf } from './health.js';
import { frameOf, imageOf, listMedia, MEDIA_KINDS } from './media.js';
import { compareRuns } from './metrics.js';
import { detailsOf } from './run-details.js';
import type { WatchedRun, WatchedRuns } from './watched-runs.js';

function found<Found>(value: Found | undefined, what: string): Found {
  if (value === undefined) throw new HTTPException(404, { message: `There is no such ${what}.` });
  return value;
}

function numberIn({ req }: Context, key: string): number | undefined {
  const number = Number.parseFloat(req.query(key) ?? '');
  return Number.isFinite(number) ? number : undefined;
}

const filterIn = ({ req }: Context): string => req.query('filter') ?? '';

export function apiRoutes(runs: WatchedRuns): Hono {
  const runIn = ({ req }: Context): WatchedRun => found(runs.named(req.query('run') ?? ''), 'run');
  /** The runs that `only` lists, or else all but those that `hide` lists. */
  const chosenIn = ({ req }: Context): WatchedRun[] => {
    const only = req.queries('only');
    const listed = new Set(only ?? req.queries('hide'));
    return runs.all.filter(({ folder }) => listed.has(folder) === (only !== undefined));
  };

  return new Hono()
    .get('/runs', async (context) => {
      await runs.refresh();
      return context.json(runs.all.map(({ listing }) => listing));
    })
    .get('/run', async (context) => context.json(await detailsOf(runIn(context))))
    .get('/charts', (context) => context.json(listCharts(chosenIn(context), filterIn(context))))
    .get('/chart', (context) => {
      const { tag = '', vital } = context.req.query();
      const range = { from: numberIn(context, 'from'), to: numberIn(context, 'to') };
      if (vital === 'speed' || vital === 'memory') return context.json(chartOfVital(chosenIn(context), vital, range));
      const smoothing = Math.min(numberIn(context, 'smoothing') ?? 0, 1);
      return context.json(chartOfTag(chosenIn(context), tag, { ...range, smoothing }));
    })
    .get('/comparison', (context) => context.json(compareRuns(chosenIn(context))))
    .get('/layers', (context) => context.json(healthOf(runIn(context).history, filterIn(context))))
    .get('/media', (context) => context.json(listMedia(runIn(context).history, filterIn(context))))
    .get('/frame', (context) => {
      const { kind: asked, tag = '' } = context.req.query();
      const kind = MEDIA_KINDS.find((each) => each === asked);
      const index = numberIn(context, 'index');
      const position = index && Math.max(Math.round(index), 0);
      return context.json(found(kind && frameOf(runIn(context).history, { kind, tag, position }), 'tag'));
    })
    .get('/image', async (context) => {
      const bytes = found(await imageOf(runIn(context), context.req.query('file') ?? ''), 'image');
      return context.body(new Uint8Array(bytes), 200, { 'content-type': 'image/png' });
    })
    .post('/command', async (context) => {
      const { folder } = runIn(context);
      // The signal withdraws the command if the page or the server goes away.
      const { signal } = context.req.raw;
      try {
        const command = parseCommand(await context.req.json().catch(() => undefined));
        return context.json(await sendCommand(folder, command, signal));
      } catch (error) {
        if (!(error instanceof HookstepError || signal.aborted)) throw error;
        return context.text(messageOf(error), 409);
      }
    });
}
