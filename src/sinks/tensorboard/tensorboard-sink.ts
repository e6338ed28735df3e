import { resolveOutputPath } from '../../checkpoint/output-path.js';
import { checkOptions, is } from '../../runtime/options.js';
import { Value } from '../../runtime/value.js';
import { encodeImages } from '../images.js';
import { evaluationLabel, type LoggedOp, type RunStart, type Sink } from '../sink.js';
import type { ParamValue, Pixels, Scalars, Writer } from '../writer.js';
import { EventFile } from './event-file.js';
import { graphRecord, histogramRecord, imagesRecord, textRecord } from './events.js';
import { histogramOf } from './histogram.js';

/** Where a file starts that is opened for something without a step, so that it supersedes nothing. */
const PAST_EVERY_STEP = Number.MAX_SAFE_INTEGER;

/** Options of {@link TensorBoardSink}. */
export interface TensorBoardSinkOptions {
  /** Gets the event files of training. Those of an evaluation go to `eval` or `eval_<name>` within it. */
  readonly logDir: string;
}

/** Writes TensorBoard's event files. A run with a model folder has one of these without asking. */
export class TensorBoardSink implements Sink, Writer {
  readonly name = 'TensorBoardSink';
  readonly #logDir: string;
  readonly #evaluations = new Map<string, TensorBoardSink>();
  #file: EventFile | undefined;

  constructor(options: TensorBoardSinkOptions) {
    checkOptions(this.name, options, { logDir: is.required(is.nonEmptyString) });
    this.#logDir = resolveOutputPath(options.logDir);
  }

  /** Training supersedes what the folder holds past `globalStep`, so that curves do not double back. */
  open({ mode, globalStep }: RunStart): void {
    if (mode === 'train') this.#fileFrom(globalStep + 1);
  }

  rewind(globalStep: number): void {
    this.#file?.supersedeFrom(globalStep + 1);
    for (const sink of this.#evaluations.values()) sink.rewind(globalStep);
  }

  scalars(step: number, values: Scalars): void {
    this.#fileFrom(step).scalars(step, values);
  }

  histogram(step: number, tag: string, values: Value | ArrayLike<number>): void {
    const histogram = histogramOf(values instanceof Value ? values.data : values);
    if (histogram) this.#fileFrom(step).append(histogramRecord(step, tag, histogram));
  }

  text(step: number, tag: string, text: string): void {
    this.#fileFrom(step).append(textRecord(step, tag, text));
  }

  image(step: number, tag: string, pixels: Pixels): void {
    this.#fileFrom(step).append(imagesRecord(step, tag, encodeImages(pixels)));
  }

  params(values: Readonly<Record<string, ParamValue>>): void {
    this.#fileFrom(PAST_EVERY_STEP).params(values);
  }

  /** @internal */
  graph(nodes: readonly LoggedOp[]): void {
    this.#fileFrom(PAST_EVERY_STEP).append(graphRecord(nodes));
  }

  evaluationWriter(name: string): Writer {
    const label = evaluationLabel(name);
    const sink = this.#evaluations.get(label) ?? new TensorBoardSink({ logDir: `${this.#logDir}/${label}` });
    this.#evaluations.set(label, sink);
    return sink;
  }

  flush(): void {
    this.#file?.flush();
    for (const sink of this.#evaluations.values()) sink.flush();
  }

  close(): void {
    const file = this.#file;
    this.#file = undefined;
    try {
      file?.release();
    } finally {
      for (const sink of this.#evaluations.values()) sink.close();
    }
  }

  /** The open file, or a new one that supersedes what earlier files hold for `step` and later. */
  #fileFrom(step: number): EventFile {
    this.#file ??= EventFile.acquire(this.#logDir, step);
    return this.#file;
  }
}
