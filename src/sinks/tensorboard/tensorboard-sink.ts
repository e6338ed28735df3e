import { files } from '#platform/checkpoint/files';
import { listFolder } from '#platform/sinks/log-files';
import { resolveOutputPath } from '../../checkpoint/output-path.js';
import { checkOptions, is } from '../../runtime/options.js';
import { Value } from '../../runtime/value.js';
import { encodeImages } from '../images.js';
import { evaluationLabel, type LoggedOp, type RunStart, type Sink } from '../sink.js';
import type { ParamValue, Pixels, Scalars, Writer } from '../writer.js';
import { EvaluationFile, EventFile, PAST_EVERY_STEP } from './event-file.js';
import { graphRecord, histogramValue, imagesValue, textValue } from './events.js';
import { histogramOf } from './histogram.js';
import { summariesFrom } from './stored-events.js';

/** The names that `evaluationLabel` gives. */
const EVALUATION_FOLDER = /^eval(_.+)?$/;

/** Options of {@link TensorBoardSink}. */
export interface TensorBoardSinkOptions {
  /** The folder for the event files of training. Those of an evaluation go to `eval` or `eval_<name>` within it. */
  readonly logDir: string;
}

/** Writes TensorBoard's event files. A run with a model folder gets this sink by default. */
export class TensorBoardSink implements Sink, Writer {
  readonly name = 'TensorBoardSink';
  readonly #logDir: string;
  readonly #evaluations = new Map<string, TensorBoardSink>();
  #isEvaluation = false;
  #file: EventFile | undefined;

  constructor(options: TensorBoardSinkOptions) {
    checkOptions(this.name, options, { logDir: is.required(is.nonEmptyString) });
    this.#logDir = resolveOutputPath(options.logDir);
  }

  /** Training supersedes what the folder holds past `globalStep`, so that curves do not double back. */
  open({ mode, globalStep }: RunStart): void {
    this.#isEvaluation = mode !== 'train';
    if (mode === 'train') this.rewind(globalStep);
  }

  rewind(globalStep: number): void {
    if (this.#file) this.#file.supersedeFrom(globalStep + 1);
    else this.#fileFrom(globalStep + 1);
    for (const label of listFolder(this.#logDir).filter((name) => EVALUATION_FOLDER.test(name))) {
      if (summariesFrom(files.join(this.#logDir, label), globalStep + 1).length === 0) continue;
      this.#evaluationSink(label)
        .#fileFrom(PAST_EVERY_STEP)
        .supersedeFrom(globalStep + 1);
    }
  }

  scalars(step: number, values: Scalars): void {
    this.#fileFrom(step).scalars(step, values);
  }

  histogram(step: number, tag: string, values: Value | ArrayLike<number>): void {
    const histogram = histogramOf(values instanceof Value ? values.data : values);
    if (histogram) this.#fileFrom(step).summary(step, [histogramValue(tag, histogram)]);
  }

  text(step: number, tag: string, text: string): void {
    this.#fileFrom(step).summary(step, [textValue(tag, text)]);
  }

  image(step: number, tag: string, pixels: Pixels): void {
    this.#fileFrom(step).summary(step, [imagesValue(tag, encodeImages(pixels))]);
  }

  params(values: Readonly<Record<string, ParamValue>>): void {
    this.#fileFrom(PAST_EVERY_STEP).params(values);
  }

  /** @internal */
  graph(nodes: readonly LoggedOp[]): void {
    this.#fileFrom(PAST_EVERY_STEP).append(graphRecord(nodes));
  }

  evaluationWriter(name: string): Writer {
    return this.#evaluationSink(evaluationLabel(name));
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

  #evaluationSink(label: string): TensorBoardSink {
    const sink = this.#evaluations.get(label) ?? new TensorBoardSink({ logDir: files.join(this.#logDir, label) });
    sink.#isEvaluation = true;
    this.#evaluations.set(label, sink);
    return sink;
  }

  /** The open file, or a new one. Outside an evaluation, a new file supersedes `step` and later in the earlier ones. */
  #fileFrom(step: number): EventFile {
    const folder = this.#logDir;
    this.#file ??= EventFile.acquire(folder, () =>
      this.#isEvaluation ? new EvaluationFile(folder) : new EventFile(folder, step),
    );
    return this.#file;
  }
}
