import { checkOptions } from '../runtime/options.js';
import { Value } from '../runtime/value.js';
import { isOutlet, type RunOutcome, type Sink } from './sink.js';
import type { Outlet, ParamValue, Pixels, Scalars, Writer } from './writer.js';

/** Options of {@link MemorySink}. */
export interface MemorySinkOptions {
  /** Stands in for that server, for `writer.to` and for hooks with `useMlflow` or `useGraphite`. */
  readonly outlet?: Outlet | undefined;
}

/** Keeps all that is logged in plain lists, for tests and notebooks. */
export class MemorySink implements Sink, Writer {
  readonly outlet: Outlet | undefined;
  readonly points: { step: number; tag: string; value: number }[] = [];
  readonly histograms: { step: number; tag: string; values: number[] }[] = [];
  readonly texts: { step: number; tag: string; text: string }[] = [];
  readonly images: { step: number; tag: string; pixels: Pixels }[] = [];
  readonly parameters: Record<string, ParamValue> = {};
  /** How the latest run ended. */
  outcome: RunOutcome | undefined;

  constructor(options: MemorySinkOptions = {}) {
    checkOptions('MemorySink', options, { outlet: isOutlet });
    this.outlet = options.outlet;
  }

  scalars(step: number, values: Scalars): void {
    for (const [tag, value] of Object.entries(values)) this.points.push({ step, tag, value });
  }

  histogram(step: number, tag: string, values: Value | ArrayLike<number>): void {
    this.histograms.push({ step, tag, values: Array.from(values instanceof Value ? values.data : values) });
  }

  text(step: number, tag: string, text: string): void {
    this.texts.push({ step, tag, text });
  }

  image(step: number, tag: string, pixels: Pixels): void {
    this.images.push({ step, tag, pixels });
  }

  params(values: Readonly<Record<string, ParamValue>>): void {
    Object.assign(this.parameters, values);
  }

  close(outcome: RunOutcome): void {
    this.outcome = outcome;
  }
}
