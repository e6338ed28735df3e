// Draws progress: a bar on a terminal, and a plain log line now and then anywhere else. Both front ends use it.
import { openStatusLine, type StatusLine } from '#platform/runtime/terminal';
import type { Clock } from '../../runtime/clock.js';
import { isLogged, log } from '../../runtime/logger.js';
import { clamp } from '../../runtime/numbers.js';
import { RateMeter } from '../../runtime/rate-meter.js';
import { Trigger } from '../../runtime/trigger.js';
import type { Scalars } from '../../sinks/writer.js';

export const REDRAW_EVERY_SECS = 0.1;
const PLAIN_LINE_EVERY_SECS = 5;
/** The rate is averaged over about this many seconds, so the time left follows a change of pace. */
const RATE_MEMORY_SECS = 5;
const BAR_COLUMNS = { least: 10, most: 24, shareOfLine: 1 / 6 };
const STYLES = { plain: '', bold: '1', faint: '2', accent: '36' } as const;

type Piece = readonly [text: string, style: keyof typeof STYLES];

interface ProgressBarOptions {
  readonly clock: Clock;
  /** Goes before the count. The default is `step`. */
  readonly label?: string | undefined;
  /** The count at the start, which is not 0 after a resume. */
  readonly first?: number | undefined;
  /** The count at the end, where that is known. */
  readonly last?: number | undefined;
}

export class ProgressBar {
  readonly #options: ProgressBarOptions;
  readonly #line: StatusLine | undefined = isLogged('info') ? openStatusLine() : undefined;
  /** Counts drawings, not steps, so that a redraw can be due without progress. */
  readonly #redraw = new Trigger({ secs: this.#line ? REDRAW_EVERY_SECS : PLAIN_LINE_EVERY_SECS });
  readonly #overall: RateMeter;
  readonly #sinceDrawing: RateMeter;
  #drawings = 0;
  /** Sums over the periods between drawings, in which older periods weigh less. */
  #recent = { secs: 0, steps: 0 };

  constructor(options: ProgressBarOptions) {
    const { clock, first = 0 } = options;
    this.#options = options;
    this.#overall = new RateMeter(clock, first);
    this.#sinceDrawing = new RateMeter(clock, first);
    this.#redraw.restart(0, clock);
  }

  /** Whether `update` would draw. */
  isDue(): boolean {
    return this.#redraw.isDue(this.#drawings + 1);
  }

  /** Cheap enough for every step: it draws only when a redraw is due. */
  update(count: number, values: Scalars): void {
    if (!this.isDue()) return;
    this.#redraw.restart(++this.#drawings);
    const rate = this.#measureRate(count);
    const secsLeft = ((this.#options.last ?? Number.NaN) - count) / rate;
    const isKnown = secsLeft >= 0 && Number.isFinite(secsLeft);
    const time = isKnown ? `${formatDuration(secsLeft)} left` : formatDuration(this.#overall.read(count).secs);
    this.#show(count, rate, time, values);
  }

  /** Leaves a last line with the overall rate, if anything was done. */
  finish(count: number, values: Scalars): void {
    const { steps, secs, stepsPerSec } = this.#overall.read(count);
    if (steps > 0) this.#show(count, stepsPerSec, `took ${formatDuration(secs)}`, values);
    this.#line?.close();
  }

  /** The first period includes compiling, so it is left out of the average. On a terminal it is too short to show. */
  #measureRate(count: number): number {
    const { steps, secs, stepsPerSec } = this.#sinceDrawing.lap(count);
    if (this.#drawings === 1) return this.#line ? Number.NaN : stepsPerSec;
    const kept = Math.exp(-secs / RATE_MEMORY_SECS);
    this.#recent = { secs: kept * this.#recent.secs + secs, steps: kept * this.#recent.steps + steps };
    return this.#recent.steps / this.#recent.secs;
  }

  #show(count: number, rate: number, time: string, values: Scalars): void {
    const { label = 'step', last } = this.#options;
    const position: Piece = [`${label} ${count}${last === undefined ? '' : `/${last}`}`, 'bold'];
    const pace = rate > 0 && Number.isFinite(rate) ? [formatRate(rate), time] : [time];
    // A name may come from a table's header, so control characters must not reach the terminal.
    const metrics = Object.entries(values).map(
      ([name, value]) => `${name.replace(/\p{Cc}/gu, ' ')} ${formatMetric(value)}`,
    );
    const line = this.#line;
    if (!line) {
      log.info([position[0], ...pace, ...metrics].join(', '));
      return;
    }
    const details = [
      ...pace.map((text): Piece => [`  ${text}`, 'faint']),
      ...metrics.map((text): Piece => [`  ${text}`, 'plain']),
    ];
    const bar = last ? barOf(count / last, line) : [];
    const pieces = [position, ...bar, ...details];
    // If the line has room for only one of them, the first metric replaces the rate.
    const excess =
      pieces.slice(0, 2 + bar.length + pace.length).reduce((sum, [text]) => sum + text.length, 1) - line.columns;
    if (metrics.length > 0 && pace.length > 1 && excess > 0 && excess <= details[0]![0].length)
      pieces.splice(1 + bar.length, 1);
    line.draw(paint(pieces, line));
  }
}

function barOf(fraction: number, { columns }: StatusLine): Piece[] {
  const { least, most, shareOfLine } = BAR_COLUMNS;
  const width = clamp(Math.floor(columns * shareOfLine), least, most);
  const filled = Math.floor(Math.min(fraction, 1) * width);
  return [
    [` ${'━'.repeat(filled)}`, 'accent'],
    ['─'.repeat(width - filled), 'faint'],
  ];
}

/** As many whole pieces as fit the line. */
function paint(pieces: readonly Piece[], { columns, hasColor }: StatusLine): string {
  let [painted, width] = ['', 0];
  for (const [text, style] of pieces) {
    width += text.length;
    if (width >= columns && painted) break;
    painted += hasColor && STYLES[style] ? `\x1b[${STYLES[style]}m${text}\x1b[0m` : text;
  }
  return painted;
}

function formatRate(perSec: number): string {
  if (perSec < 1) return `${(1 / perSec).toFixed(1)} s/step`;
  return `${perSec.toFixed(perSec < 100 ? 1 : 0)} steps/s`;
}

function formatDuration(secs: number): string {
  if (secs < 10) return `${secs.toFixed(1)}s`;
  const whole = Math.round(secs);
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  if (hours > 0) return `${hours}h ${minutes}m`;
  return minutes > 0 ? `${minutes}m ${whole % 60}s` : `${whole}s`;
}

function formatMetric(value: number): string {
  if (Number.isSafeInteger(value)) return String(value);
  return Math.abs(value) >= 1e-3 && Math.abs(value) < 1e4 ? value.toFixed(4) : value.toExponential(3);
}
