// All that the page says about the focused run in words and figures.
import type { Reading, RunSummary } from './api.js';
import { byId, type Child, element, fill, seriesColor, styled } from './dom.js';
import { formatBytes, formatCount, formatDuration, formatValue } from './format.js';

const NOTHING = '–';
const COLOR_OF_PART: Record<string, number> = { engine: 0, input: 2 };
const COLOR_OF_HOOKS = 1;

export function showRunDetails(run: RunSummary, title: string): void {
  const heading = element(
    'div',
    'heading',
    element('h1', '', title),
    element('span', `status ${run.status}`, run.status),
    element('span', 'reason', run.message),
  );
  const problem = run.problem ? [element('p', 'notice', run.problem)] : [];
  fill(byId('overview'), [heading, ...problem, element('div', 'cards tiles', ...tilesOf(run))]);
  fill(byId('time-spent'), sharesOf(run));
  fill(byId('tables'), tablesOf(run));
}

const atStep = ({ step }: Reading): string => `at step ${formatCount(step)}`;

function tilesOf({ globalStep, resumedAt, loss, metrics, stepsPerSec, memoryBytes }: RunSummary): HTMLElement[] {
  const tile = (label: string, value: string | undefined, detail = ''): HTMLElement =>
    element(
      'div',
      'card',
      element('h2', '', label),
      element('strong', '', value ?? NOTHING),
      element('small', '', detail),
    );
  const resumed = resumedAt.at(-1);
  const headline = metrics.find((each) => each.metric === 'loss') ?? metrics.find((each) => each.best);
  const { best, evaluation = 'eval', metric = 'loss' } = headline ?? {};
  return [
    tile('Step', formatCount(globalStep), resumed ? `resumed at ${formatCount(resumed)}` : 'since the start'),
    tile('Training loss', loss && formatValue(loss.value), loss && atStep(loss)),
    tile(`Best ${evaluation} ${metric}`, best && formatValue(best.value), best ? atStep(best) : 'no evaluation yet'),
    stepsPerSec
      ? tile('Steps per second', formatValue(stepsPerSec), `${formatDuration(1000 / stepsPerSec)} a step`)
      : tile('Steps per second', undefined),
    tile('Memory', memoryBytes ? formatBytes(memoryBytes) : undefined, 'resident'),
  ];
}

function sharesOf({ timeSpent }: RunSummary): HTMLElement[] {
  if (timeSpent.length === 0) return [element('p', 'hint', 'No step has been timed yet.')];
  const total = timeSpent.reduce((sum, { ms }) => sum + ms, 0) || 1;
  return timeSpent.map(({ part, ms }) => {
    const percent = Math.round((100 * ms) / total);
    const cells = [
      element('span', '', part.replace(/^hook:/, '')),
      element('i', ''),
      element('small', '', formatDuration(ms)),
      element('b', '', `${percent}%`),
    ];
    const color = seriesColor(COLOR_OF_PART[part] ?? COLOR_OF_HOOKS);
    return styled(element('div', 'share', ...cells), { color, filled: `${percent}%` });
  });
}

function tablesOf({ metrics, files, params, loggedOnce }: RunSummary): HTMLElement[] {
  const hasSeveral = new Set(metrics.map(({ evaluation }) => evaluation)).size > 1;
  const evaluations = metrics.map(({ evaluation, metric, latest, best }) => [
    hasSeveral ? `${evaluation}/${metric}` : metric,
    formatValue(latest.value),
    best ? formatValue(best.value) : NOTHING,
    best ? formatCount(best.step) : NOTHING,
  ]);
  const saved = files.map(({ path, step }) => [path, formatCount(step)]);
  const singles = loggedOnce.map(([tag, value]) => [tag, formatValue(value)]);
  return [
    table('Evaluations', ['Metric', 'Latest', 'Best', 'At step'], evaluations),
    table('Checkpoints and exports', ['Path', 'Step'], saved),
    table('Parameters', ['Name', 'Value'], params),
    table('Logged once', ['Tag', 'Value'], singles),
  ].filter((card) => card !== undefined);
}

function table(
  title: string,
  columns: readonly string[],
  rows: readonly (readonly Child[])[],
): HTMLElement | undefined {
  if (rows.length === 0) return undefined;
  const row = (tag: 'th' | 'td', cells: readonly Child[]): HTMLElement =>
    element('tr', '', ...cells.map((cell) => element(tag, '', cell)));
  const body = element('table', '', row('th', columns), ...rows.map((cells) => row('td', cells)));
  return element('section', 'card', element('h3', '', title), element('div', 'rows', body));
}
