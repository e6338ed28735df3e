// Writes the run log, which the dashboard and `hookstep inspect` read. It never reads or rewrites what is there.
import { absolutePath } from '#platform/sinks/files';
import { processIdentity } from '#platform/sinks/host';
import { LogFile } from '../log-file.js';
import type { LoggedCheckpoint, LoggedEvaluation, LoggedExport, RunOutcome, RunStart, Sink, Vitals } from '../sink.js';
import type { ParamValue, Writer } from '../writer.js';
import { encodeRecord, RUN_LOG_FILE, RUN_LOG_VERSION, type RunRecord } from './records.js';

type Untimed<Each> = Each extends RunRecord ? Omit<Each, 'time'> : never;

const encoder = new TextEncoder();

export class RunLogSink implements Sink {
  readonly name = 'the run log';
  readonly #modelDir: string;
  readonly #file: LogFile;
  #isTraining = false;

  constructor(modelDir: string) {
    this.#modelDir = absolutePath(modelDir);
    this.#file = new LogFile(`${this.#modelDir}/${RUN_LOG_FILE}`);
  }

  open({ mode, globalStep, restoredFrom }: RunStart): void {
    this.#isTraining = mode === 'train';
    this.#append({
      type: 'open',
      version: RUN_LOG_VERSION,
      mode,
      step: globalStep,
      restoredFrom: restoredFrom && this.#withinFolder(restoredFrom),
      process: processIdentity(),
    });
    this.flush();
  }

  rewind(globalStep: number): void {
    this.open({ mode: 'train', globalStep });
  }

  scalars(step: number, values: Readonly<Record<string, number>>): void {
    this.#append({ type: 'scalars', step, values });
  }

  params(values: Readonly<Record<string, ParamValue>>): void {
    this.#append({ type: 'params', values });
  }

  evaluationWriter(name: string): Partial<Writer> {
    return { scalars: (step, values) => this.#append({ type: 'scalars', step, evaluation: name, values }) };
  }

  evaluation({ name, globalStep, metrics, directions }: LoggedEvaluation): void {
    this.#append({ type: 'evaluation', step: globalStep, name, metrics, directions });
    this.flush();
  }

  checkpoint({ path, globalStep }: LoggedCheckpoint): void {
    this.#append({ type: 'checkpoint', step: globalStep, path: this.#withinFolder(path) });
  }

  export({ name, path, globalStep }: LoggedExport): void {
    this.#append({ type: 'export', step: globalStep, name, path: this.#withinFolder(path) });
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

  /** Paths are relative to the model folder, which may be moved. */
  #withinFolder(path: string): string {
    const absolute = absolutePath(path);
    return absolute.startsWith(this.#modelDir) ? absolute.slice(this.#modelDir.length + 1) : absolute;
  }
}
