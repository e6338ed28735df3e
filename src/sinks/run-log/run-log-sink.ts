// Writes the run log, which the dashboard and `readRunLog` read. It never reads or rewrites what is there.
import { sha256 } from '@noble/hashes/sha2';
import { bytesToHex } from '@noble/hashes/utils';
import { processIdentity } from '#platform/runtime/host';
import { pathWithin, writeWholeFile } from '#platform/sinks/log-files';
import type { SavedCheckpoint } from '../../checkpoint/checkpoint.js';
import { resolveOutputPath } from '../../checkpoint/output-path.js';
import { Value } from '../../runtime/value.js';
import type { RunEvent } from '../event.js';
import { encodeImages } from '../images.js';
import { LogFile } from '../log-file.js';
import { withPrefix } from '../run-writer.js';
import {
  evaluationLabel,
  type LoggedEvaluation,
  type LoggedExport,
  type RunOutcome,
  type RunStart,
  type Sink,
  type Vitals,
} from '../sink.js';
import { histogramOf } from '../tensorboard/histogram.js';
import type { ParamValue, Pixels, Scalars, Writer } from '../writer.js';
import { encodeRecord, IMAGE_FOLDER, RUN_LOG_FILE, RUN_LOG_VERSION, type RunRecord } from './records.js';

type Untimed<Each> = Each extends RunRecord ? Omit<Each, 'time'> : never;

/** In characters. It keeps a record well within what a reader accepts. */
const LONGEST_TEXT = 2 ** 20;
const DIGEST_BYTES = 16;

const encoder = new TextEncoder();

export class RunLogSink implements Sink {
  readonly name = 'the run log';
  readonly #modelDir: string;
  readonly #file: LogFile;
  #isTraining = false;

  constructor(modelDir: string) {
    this.#modelDir = resolveOutputPath(modelDir);
    this.#file = new LogFile(`${this.#modelDir}/${RUN_LOG_FILE}`);
  }

  open({ mode, globalStep, restoredFrom }: RunStart): void {
    this.#isTraining = mode === 'train';
    this.#append({
      type: 'open',
      version: RUN_LOG_VERSION,
      mode,
      step: globalStep,
      restoredFrom: restoredFrom && pathWithin(this.#modelDir, restoredFrom),
      process: processIdentity(),
    });
    this.flush();
  }

  rewind(globalStep: number): void {
    this.open({ mode: 'train', globalStep });
  }

  scalars(step: number, values: Scalars): void {
    this.#append({ type: 'scalars', step, values });
  }

  histogram(step: number, tag: string, values: Value | ArrayLike<number>): void {
    const histogram = histogramOf(values instanceof Value ? values.data : values);
    if (!histogram) return;
    const { min, max, sum, count, counts } = histogram;
    const content = { kind: 'histogram' as const, min, max, mean: sum / count, counts: [...counts] };
    this.#append({ type: 'media', step, tag, content });
  }

  text(step: number, tag: string, whole: string): void {
    const omitted = whole.length - LONGEST_TEXT;
    const text = omitted > 0 ? `${whole.slice(0, LONGEST_TEXT)}\n[${omitted} more characters]` : whole;
    this.#append({ type: 'media', step, tag, content: { kind: 'text', text } });
  }

  /** The pictures are files of their own, so that the log stays quick to read. They are written before their record. */
  image(step: number, tag: string, pixels: Pixels): void {
    const { width, height, pngs } = encodeImages(pixels);
    const names = pngs.map((png) => {
      const name = `${bytesToHex(sha256(png).subarray(0, DIGEST_BYTES))}.png`;
      writeWholeFile(`${this.#modelDir}/${IMAGE_FOLDER}/${name}`, png);
      return name;
    });
    this.#append({ type: 'media', step, tag, content: { kind: 'image', files: names, width, height } });
  }

  event(step: number, { kind, message, name, level, details }: RunEvent): void {
    this.#append({ type: 'event', step, kind, message, name, level, details });
    this.flush();
  }

  params(values: Readonly<Record<string, ParamValue>>): void {
    this.#append({ type: 'params', values });
  }

  evaluationWriter(name: string): Partial<Writer> {
    const { histogram, text, image, event } = withPrefix(`${evaluationLabel(name)}/`, this);
    const scalars: Writer['scalars'] = (step, values) =>
      this.#append({ type: 'scalars', step, evaluation: name, values });
    return { scalars, histogram, text, image, event };
  }

  evaluation({ name, globalStep, metrics, directions, isOnDemand }: LoggedEvaluation): void {
    this.#append({ type: 'evaluation', step: globalStep, name, metrics, directions, isOnDemand });
    this.flush();
  }

  checkpoint({ path, globalStep }: SavedCheckpoint): void {
    this.#append({ type: 'checkpoint', step: globalStep, path: pathWithin(this.#modelDir, path) });
  }

  export({ name, path, globalStep }: LoggedExport): void {
    this.#append({ type: 'export', step: globalStep, name, path: pathWithin(this.#modelDir, path) });
  }

  vitals({ globalStep, ...readings }: Vitals): void {
    this.#append({ type: 'vitals', step: globalStep, ...readings });
  }

  flush(): void {
    this.#file.flush();
  }

  close({ status, message, globalStep }: RunOutcome): void {
    if (this.#isTraining) this.#append({ type: 'close', step: globalStep, status, message });
    this.flush();
  }

  #append(content: Untimed<RunRecord>): void {
    this.#file.append(encoder.encode(encodeRecord({ ...content, time: Date.now() / 1000 })));
  }
}
