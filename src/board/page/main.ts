// The page: asks the server what is new every second, and redraws what that or a control has changed.
import type { ChartData, Charts, Line, RunSummary } from './api.js';
import { Chart, DASHES, type Pattern, type StyledLine, type View, type Zoom } from './chart.js';
import { byId, element, fill, seriesColor, styled } from './dom.js';
import { formatCount, pathShortener } from './format.js';
import { showRunDetails } from './run-details.js';

const POLL_EVERY_MS = 1000;
const PATTERNS = Object.keys(DASHES) as Pattern[];

const controls = {
  filter: byId<HTMLInputElement>('filter'),
  smoothing: byId<HTMLInputElement>('smoothing'),
  logScale: byId<HTMLInputElement>('log-scale'),
  darkTheme: byId<HTMLInputElement>('dark-theme'),
};

let runs: readonly RunSummary[] = [];
let charts: Charts = { scalars: [], omitted: 0, vitals: [] };
/** What `charts` answers, or will once it arrives. */
let chartsRequest = '';
let focusedName: string | undefined;
let zoom: Zoom;
const hiddenNames = new Set<string>();
const drawn = { scalars: new Map<string, Chart>(), vitals: new Map<string, Chart>() };

async function get<Answer>(path: string): Promise<Answer> {
  const response = await fetch(path);
  if (!response.ok) throw new Error(`${path} answered ${response.status}`);
  return response.json();
}

async function refresh(): Promise<void> {
  try {
    runs = await get('api/runs');
    showRuns();
    await refreshCharts();
    byId('offline').hidden = true;
  } catch {
    chartsRequest = '';
    byId('offline').hidden = false;
  }
}

async function refreshCharts(): Promise<void> {
  const query = new URLSearchParams({
    filter: controls.filter.value,
    ...(zoom && { from: `${zoom[0]}`, to: `${zoom[1]}` }),
  });
  for (const name of hiddenNames) query.append('hide', name);
  const request = `${query} ${runs.map(({ revision }) => revision)}`;
  if (request === chartsRequest) return;
  chartsRequest = request;
  const answer = await get<Charts>(`api/charts?${query}`);
  if (request !== chartsRequest) return;
  charts = answer;
  showCharts();
}

function showRuns(): void {
  const shorten = pathShortener(runs.map(({ name }) => name));
  const focused =
    runs.find(({ name }) => name === focusedName) ?? runs.find(({ status }) => status === 'running') ?? runs[0];
  focusedName = focused?.name;
  const items = runs.map((run, index) => {
    const item = element('li', run === focused ? 'focused' : '', ...controlsOf(run, shorten(run.name)));
    return styled(item, { color: seriesColor(index) });
  });
  fill(byId('runs'), items);
  byId('waiting').hidden = focused !== undefined;
  byId('content').hidden = focused === undefined;
  if (!focused) return;
  document.title = `${shorten(focused.name)} · hookstep`;
  showRunDetails(focused, shorten(focused.name));
}

/** A box that shows or hides the run's curves, and a button that focuses it. */
function controlsOf({ name, status, globalStep }: RunSummary, label: string): HTMLElement[] {
  const box = element('input', '');
  Object.assign(box, { type: 'checkbox', value: name, ariaLabel: `Show ${label}`, checked: !hiddenNames.has(name) });
  box.addEventListener('change', () => {
    if (!hiddenNames.delete(name)) hiddenNames.add(name);
    void refresh();
  });
  const button = element('button', '', label, element('small', '', `${status}, step ${formatCount(globalStep)}`));
  button.title = name;
  button.addEventListener('click', () => {
    focusedName = name;
    showRuns();
  });
  return [box, button];
}

function showCharts(): void {
  const smoothing = controls.smoothing.valueAsNumber;
  byId('smoothing-value').textContent = smoothing.toFixed(2);
  styled(controls.smoothing, { filled: `${100 * smoothing}%` });
  byId('reset-zoom').hidden = zoom === undefined;
  byId('omitted').textContent =
    charts.omitted > 0 ? `${charts.omitted} more curves are not shown. Use the filter to reach them.` : '';
  showGroup('scalars', charts.scalars, { smoothing, scale: controls.logScale.checked ? 'log' : 'linear', zoom });
  showGroup('vitals', charts.vitals, { smoothing: 0, scale: 'fromZero', zoom });
}

function showGroup(group: keyof typeof drawn, wanted: readonly ChartData[], view: View): void {
  const [parent, byTitle] = [byId(group), drawn[group]];
  for (const [title, chart] of byTitle) {
    if (wanted.some((data) => data.title === title)) continue;
    chart.remove();
    byTitle.delete(title);
  }
  const style = lineStyler();
  for (const [index, { title, lines }] of wanted.entries()) {
    const chart = byTitle.get(title) ?? new Chart(title, setZoom);
    byTitle.set(title, chart);
    if (parent.children[index] !== chart.card) parent.insertBefore(chart.card, parent.children[index] ?? null);
    chart.show(lines.map(style), view);
  }
}

/** Colour tells runs apart, and the pattern training from each evaluation. With one run on show, colour does that. */
function lineStyler(): (line: Line, index: number, siblings: readonly Line[]) => StyledLine {
  const names = runs.map(({ name }) => name);
  const shorten = pathShortener(names);
  const isAlone = names.filter((name) => !hiddenNames.has(name)).length === 1;
  const sourcesIn = (lines: readonly Line[]): Line['evaluation'][] => [
    ...new Set(lines.map((line) => line.evaluation)),
  ];
  const evaluations = sourcesIn(charts.scalars.flatMap(({ lines }) => lines)).filter(Boolean);
  return (line, _index, siblings) => {
    const { run, evaluation } = line;
    if (isAlone) {
      const color = seriesColor(names.indexOf(run) + 1 + evaluations.indexOf(evaluation));
      return { ...line, label: evaluation ?? 'train', color, pattern: 'solid' };
    }
    const label = `${shorten(run)} ${evaluation ?? ''}`.trim();
    const pattern = PATTERNS[sourcesIn(siblings).indexOf(evaluation) % PATTERNS.length]!;
    return { ...line, label, color: seriesColor(names.indexOf(run)), pattern };
  };
}

function setZoom(range: Zoom): void {
  zoom = range;
  void refresh();
}

function setTheme(isDark: boolean): void {
  controls.darkTheme.checked = isDark;
  document.documentElement.classList.toggle('dark', isDark);
  if (runs.length > 0) showRuns();
  showCharts();
}

const systemIsDark = matchMedia('(prefers-color-scheme: dark)');
systemIsDark.addEventListener('change', () => setTheme(systemIsDark.matches));
controls.darkTheme.addEventListener('change', () => setTheme(controls.darkTheme.checked));
controls.smoothing.addEventListener('input', showCharts);
controls.logScale.addEventListener('change', showCharts);
controls.filter.addEventListener('input', refresh);
byId('reset-zoom').addEventListener('click', () => setZoom(undefined));

setTheme(systemIsDark.matches);
for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resolve) => setTimeout(resolve, POLL_EVERY_MS));
}
