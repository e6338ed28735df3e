import { checkAtMostOne, is, type Rules, rule } from '../../runtime/options.js';
import type { Session } from '../../session/hook.js';
import { TensorBoardSink } from '../../sinks/tensorboard/tensorboard-sink.js';
import type { Writer } from '../../sinks/writer.js';

/** Where a hook writes its summaries, if not to the run's sinks. Give at most one. */
export interface SummaryOptions {
  /** A folder for TensorBoard's event files. */
  readonly outputDir?: string | undefined;
  /** It stays the caller's to close. */
  readonly summaryWriter?: Writer | undefined;
}

export const SUMMARY_RULES: Rules<SummaryOptions> = {
  outputDir: is.nonEmptyString,
  summaryWriter: rule('a writer, with scalars(step, values)', (value) =>
    is.function.accepts((value as Partial<Writer> | null)?.scalars),
  ),
};

/** The writer that a hook's {@link SummaryOptions} ask for, from `afterCreateSession` to `close`. */
export class SummaryDestination {
  /** Absent when the options name no destination. */
  readonly writer: Writer | undefined;
  readonly #eventFiles: TensorBoardSink | undefined;

  constructor(owner: string, options: SummaryOptions) {
    checkAtMostOne(owner, options, ['outputDir', 'summaryWriter']);
    const { outputDir: logDir, summaryWriter } = options;
    this.#eventFiles = logDir === undefined ? undefined : new TensorBoardSink({ logDir });
    this.writer = summaryWriter ?? this.#eventFiles;
  }

  open({ mode, globalStep }: Session): void {
    this.#eventFiles?.open({ mode, globalStep });
  }

  /** For `saveState`: a resumed run does not repeat the steps that a checkpoint holds, so their points must be out. */
  flush(): void {
    this.#eventFiles?.flush();
  }

  close(): void {
    this.#eventFiles?.close();
  }
}
