// Writes the run log, which the dashboard and `readRunLog` read. It never reads or rewrites what is there.
import { processIdentity } from '#platform/runtime/host';
import { pathWithin } from '#platform/sinks/log-files';
import type { SavedCheckpoint } from '../../checkpoint/checkpoint.js';
import { resolveOutputPath } from '../../checkpoint/output-path.js';
import { LogFile } from '../log-file.js';
import type { LoggedEvaluation, LoggedExport, RunOutcome, RunStart, Sink, Vitals } from '../sink.js';
import type { ParamValue, Scalars, Writer } from '../writer.js';
import { encodeRecord, RUN_LOG_FILE, RUN_LOG_VERSION, type RunRecord } from './records.js';

type Untimed<Each> = Each extends RunRecord ? Omit<Each, 'time'> : never;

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
