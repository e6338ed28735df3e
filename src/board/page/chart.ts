// One chart. A training curve is a smoothed line over a pale band of its raw extremes; an evaluation is drawn as it is.
import type Plot from 'uplot';
import type { Line } from './api.js';
import { element, styled, themeColor } from './dom.js';
import { formatCount, formatTick, formatValue } from './format.js';
import { logRange, logTicks } from './log-scale.js';

declare const uPlot: typeof Plot;

/** Beyond this many, dots would merge into a thick line. */
const MOST_DOTS = 40;

/** The dashes of each line style, under its name in CSS. */
export const DASHES = { solid: [], dashed: [6, 4], dotted: [2, 3] } satisfies Record<string, number[]>;

export type Pattern = keyof typeof DASHES;

export interface StyledLine extends Line {
  readonly label: string;
  readonly color: string;
  readonly pattern: Pattern;
}

export type Zoom = readonly [from: number, to: number] | undefined;

export interface View {
  readonly smoothing: number;
  readonly scale: 'linear' | 'log' | 'fromZero';
  readonly zoom: Zoom;
}

const SCALES: Record<View['scale'], Plot.Scale> = {
  linear: {},
  log: { distr: 3, range: (_plot, min, max) => logRange(min, max) },
  fromZero: { range: (_plot, _min, max) => uPlot.rangeNum(0, max || 1, 0.1, true) },
};

const LOG_AXIS: Plot.Axis = { splits: (_plot, _axis, min, max) => logTicks(min, max), filter: (_plot, ticks) => ticks };

export class Chart {
  readonly card: HTMLElement;
  readonly #area = element('div', 'plot');
  readonly #note = element('small', '');
  readonly #legend = element('div', 'legend');
  readonly #tooltip = element('div', 'tooltip');
  readonly #resizing = new ResizeObserver(() => this.#plot?.setSize(this.#size()));
  #plot: Plot | undefined;
  #appearance = '';
  #lines: readonly StyledLine[] = [];
  #zoom: Zoom;

  constructor(
    title: string,
    private readonly onZoom: (zoom: Zoom) => void,
  ) {
    const header = element('header', '', element('h3', '', title), this.#note);
    this.card = element('section', 'card chart', header, this.#area, this.#legend, this.#tooltip);
    this.#area.addEventListener('dblclick', () => onZoom(undefined));
    this.#area.addEventListener('mouseleave', () => this.#tooltip.replaceChildren());
    this.#resizing.observe(this.#area);
  }

  show(lines: readonly StyledLine[], { smoothing, scale, zoom }: View): void {
    this.#lines = lines;
    this.#zoom = zoom;
    const drawable = (values: number[]): (number | undefined)[] =>
      scale === 'log' ? values.map((value) => (value > 0 ? value : undefined)) : values;
    const tables = lines.map(({ steps, lows, highs, means, evaluation }): Plot.AlignedData => {
      const bounds = evaluation ? [[], []] : [highs, lows];
      return [steps, ...[...bounds, evaluation ? means : smooth(means, smoothing)].map(drawable)];
    });
    const data = tables.length > 0 ? uPlot.join(tables) : ([[]] as Plot.AlignedData);

    // uPlot fixes its series and scales when it is made.
    const appearance = JSON.stringify([
      scale,
      themeColor('grid'),
      lines.map(({ color, pattern, evaluation }) => [color, pattern, evaluation]),
    ]);
    if (appearance === this.#appearance) this.#plot?.setData(data);
    else {
      this.#plot?.destroy();
      this.#plot = new uPlot(this.#options(scale), data, this.#area);
      this.#appearance = appearance;
    }

    const broken = lines.find(({ firstNonFiniteStep }) => firstNonFiniteStep !== undefined)?.firstNonFiniteStep;
    const count = lines.reduce((sum, line) => sum + line.count, 0);
    this.#note.className = broken === undefined ? '' : 'warning';
    this.#note.textContent =
      broken === undefined
        ? `${formatCount(count)} ${count === 1 ? 'point' : 'points'}`
        : `not finite at step ${formatCount(broken)}`;
    this.#legend.replaceChildren(...lines.map((line) => keyOf(line, line.means.at(-1))));
  }

  remove(): void {
    this.#resizing.disconnect();
    this.#plot?.destroy();
    this.card.remove();
  }

  #size(): { width: number; height: number } {
    return { width: this.#area.clientWidth, height: this.#area.clientHeight };
  }

  #options(scale: View['scale']): Plot.Options {
    const axis: Plot.Axis = {
      stroke: themeColor('muted'),
      font: `11px ${getComputedStyle(document.body).fontFamily}`,
      ticks: { show: false },
      values: (_plot, ticks) => ticks.map((tick) => (tick === null ? '' : formatTick(tick))),
    };
    const grid = { stroke: themeColor('grid'), width: 1 };
    const stepRange = (_plot: Plot, min: number, max: number): Plot.Range.MinMax =>
      this.#zoom ? [...this.#zoom] : [Math.min(min, 0), Math.max(max, 1)];
    return {
      ...this.#size(),
      padding: [8, 16, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { setScale: false, dist: 4 }, sync: { key: 'steps' } },
      scales: { x: { time: false, range: stepRange }, y: SCALES[scale] },
      axes: [
        { ...axis, size: 26, space: 70, grid: { show: false }, incrs: WHOLE_STEPS },
        { ...axis, size: 52, space: 26, grid, ...(scale === 'log' && LOG_AXIS) },
      ],
      // After the steps, each line has three series: its highs, its lows and itself.
      series: [{}, ...this.#lines.flatMap((line, index) => this.#seriesOf(line, index))],
      bands: this.#lines.map(({ color }, index) => ({ series: [3 * index + 1, 3 * index + 2], fill: `${color}22` })),
      hooks: { setCursor: [(plot) => this.#showTooltip(plot)], setSelect: [(plot) => this.#zoomToSelection(plot)] },
    };
  }

  #seriesOf({ color, pattern, evaluation }: StyledLine, index: number): Plot.Series[] {
    const bound = (): Plot.Series => ({ stroke: `${color}33`, width: 1, spanGaps: true, points: { show: false } });
    const hasDots = (): boolean => this.#lines[index]!.steps.length <= (evaluation ? MOST_DOTS : 1);
    const points = { show: hasDots, size: 5, fill: color };
    return [bound(), bound(), { stroke: color, width: 1.75, dash: DASHES[pattern], spanGaps: true, points }];
  }

  #zoomToSelection(plot: Plot): void {
    const { left, width } = plot.select;
    if (width > 0) this.onZoom([Math.floor(plot.posToVal(left, 'x')), Math.ceil(plot.posToVal(left + width, 'x'))]);
    plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
  }

  #showTooltip(plot: Plot): void {
    const { left = -1, idx } = plot.cursor;
    const step = plot.data[0][idx ?? -1];
    this.#tooltip.replaceChildren();
    if (step === undefined || !this.#area.matches(':hover')) return;
    const nearest = ({ steps, means }: Line): number | undefined => {
      const distances = steps.map((each) => Math.abs(each - step));
      return means[distances.indexOf(Math.min(...distances))];
    };
    this.#tooltip.append(
      element('small', '', `near step ${formatCount(step)}`),
      ...this.#lines.map((line) => keyOf(line, nearest(line))),
    );
    const x = plot.over.getBoundingClientRect().left - this.card.getBoundingClientRect().left + left;
    this.#tooltip.style.left = `${x > this.card.clientWidth / 2 ? x - this.#tooltip.offsetWidth - 14 : x + 14}px`;
  }
}

const WHOLE_STEPS = Array.from({ length: 16 }, (_, power) => [1, 2, 5].map((digit) => digit * 10 ** power)).flat();

function keyOf({ label, color, pattern }: StyledLine, value: number | undefined): HTMLElement {
  const reading = element('b', '', value === undefined ? '' : formatValue(value));
  return styled(element('span', 'key', label, reading), { color, pattern });
}

/** An exponential moving average, corrected so that it does not start at zero. */
function smooth(values: readonly number[], weight: number): number[] {
  let [sum, total] = [0, 0];
  return values.map((value) => {
    sum = weight * sum + value;
    total = weight * total + 1;
    return sum / total;
  });
}
