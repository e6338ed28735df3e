// Draws progress: a bar on a terminal, and a plain log line now and then anywhere else. Both faces use it.
import { openStatusLine, type StatusLine } from '#platform/runtime/terminal';
import type { Clock } from '../../runtime/clock.js';
import { isLogged, log } from '../../runtime/logger.js';
import type { Scalars } from '../../sinks/writer.js';

export const REDRAW_EVERY_SECS = 0.1;
const PLAIN_LINE_EVERY_SECS = 5;
/** The rate is that of about the last so many seconds, so the time left follows a change of pace. */
const RATE_MEMORY_SECS = 5;
const BAR_COLUMNS = { least: 10, most: 24, shareOfLine: 1 / 6 };
const STYLES = { plain: '', bold: '1', faint: '2', accent: '36' } as const;

type Progress = { readonly secs: number; readonly count: number };
type Piece = readonly [text: string, style: keyof typeof STYLES];

export interface ProgressBarOptions {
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
  readonly #start: Progress;
  /** As of the last drawing. */
  #latest: Progress;
  /** Sums over the periods between drawings, in which the older ones fade. */
  #recent: Progress = { secs: 0, count: 0 };

  constructor(options: ProgressBarOptions) {
    this.#options = options;
    this.#start = this.#latest = { secs: options.clock.now(), count: options.first ?? 0 };
  }

  /** Whether `update` would draw. */
  isDue(secs = this.#options.clock.now()): boolean {
    return secs - this.#latest.secs >= (this.#line ? REDRAW_EVERY_SECS : PLAIN_LINE_EVERY_SECS);
  }

  /** Cheap enough for every step: it draws only when a redraw is due. */
  update(count: number, values: Scalars): void {
    const secs = this.#options.clock.now();
    if (!this.isDue(secs)) return;
    const rate = this.#measureRate({ secs, count });
    const secsLeft = ((this.#options.last ?? Number.NaN) - count) / rate;
    const isKnown = secsLeft >= 0 && Number.isFinite(secsLeft);
    const time = isKnown ? `${formatDuration(secsLeft)} left` : formatDuration(secs - this.#start.secs);
    this.#show(count, rate, time, values);
  }

  /** Leaves a last line with the overall rate, if anything was done. */
  finish(count: number, values: Scalars): void {
    const secs = this.#options.clock.now() - this.#start.secs;
    const done = count - this.#start.count;
    if (done > 0) this.#show(count, done / secs, `took ${formatDuration(secs)}`, values);
    this.#line?.close();
  }

  /** The first period includes compiling, so it is not remembered. On a terminal it is little else, and has no rate. */
  #measureRate(now: Progress): number {
    const before = this.#latest;
    this.#latest = now;
    const period = { secs: now.secs - before.secs, count: now.count - before.count };
    if (before === this.#start) return this.#line ? Number.NaN : period.count / period.secs;
    const kept = Math.exp(-period.secs / RATE_MEMORY_SECS);
    this.#recent = { secs: kept * this.#recent.secs + period.secs, count: kept * this.#recent.count + period.count };
    return this.#recent.count / this.#recent.secs;
  }

  #show(count: number, rate: number, time: string, values: Scalars): void {
    const { label = 'step', last } = this.#options;
    const position: Piece = [`${label} ${count}${last === undefined ? '' : `/${last}`}`, 'bold'];
    const pace = rate > 0 && Number.isFinite(rate) ? [formatRate(rate), time] : [time];
    // A name may come from a table's header, and must not steer the terminal.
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
    line.draw(paint([position, ...bar, ...details], line));
  }
}

function barOf(fraction: number, { columns }: StatusLine): Piece[] {
  const { least, most, shareOfLine } = BAR_COLUMNS;
  const width = Math.min(Math.max(Math.floor(columns * shareOfLine), least), most);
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
