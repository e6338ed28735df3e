// Reads a run log, and goes on reading as it grows.
import * as v from 'valibot';
import { files } from '#platform/checkpoint/files';
import { readFileFrom } from '#platform/sinks/log-files';
import { DataLossError, NotFoundError, UnsupportedVersionError } from '../../runtime/errors.js';
import { checkArgument, checkOptions, is } from '../../runtime/options.js';
import {
  isIntact,
  newerOpeningSchema,
  RUN_LOG_FILE,
  RUN_LOG_VERSION,
  recordSchema,
  SEPARATOR,
  unknownRecordSchema,
} from './records.js';
import { RunHistory, type RunLog } from './run-history.js';

/** Far beyond any real record. It keeps a file that is no run log from filling the memory. */
const LONGEST_RECORD = 2 ** 24;

/** Options of {@link readRunLog}. */
export interface ReadRunLogOptions {
  /** Called for each corrupt record, which is then skipped. Without it, the first corrupt record throws. */
  readonly onDamage?: ((error: DataLossError) => void) | undefined;
}

/**
 * Reads the history of a model folder, which is empty if nothing was logged there.
 *
 * @example
 * const { scalars, outcome } = await readRunLog('runs/line');
 * console.log(outcome?.status, scalars.get('loss')?.values);
 */
export async function readRunLog(modelDir: string, options: ReadRunLogOptions = {}): Promise<RunLog> {
  checkArgument('readRunLog: the model folder', modelDir, is.nonEmptyString);
  checkOptions('readRunLog', options, { onDamage: is.function });
  if ((await files.kindOf(modelDir)) !== 'folder') {
    throw new NotFoundError(`There is no folder ${modelDir}. Give the model folder of a run.`);
  }
  const reader = new RunLogReader(modelDir, options);
  await reader.catchUp();
  reader.finish();
  return reader.history;
}

export class RunLogReader {
  readonly history = new RunHistory();
  readonly path: string;
  bytesRead = 0;
  readonly #onDamage: ReadRunLogOptions['onDamage'];
  readonly #decoder = new TextDecoder();
  #unfinishedLine = '';
  #lineNumber = 1;

  constructor(modelDir: string, { onDamage }: ReadRunLogOptions) {
    this.path = `${modelDir}/${RUN_LOG_FILE}`;
    this.#onDamage = onDamage;
  }

  /** Reads what was appended since the last call. */
  async catchUp(): Promise<void> {
    for await (const bytes of readFileFrom(this.path, this.bytesRead)) {
      this.bytesRead += bytes.length;
      const lines = (this.#unfinishedLine + this.#decoder.decode(bytes, { stream: true })).split('\n');
      this.#unfinishedLine = lines.pop()!;
      for (const line of lines) this.#readLine(line);
      if (this.#unfinishedLine.length > LONGEST_RECORD) throw this.#damage('is longer than any record');
    }
  }

  /** Reads what follows the last line feed, for a caller that will not wait for more. */
  finish(): void {
    this.#salvage((this.#unfinishedLine + this.#decoder.decode()).split(SEPARATOR));
  }

  /** A torn record is skipped, unless only its final line feed is missing or altered. */
  #salvage(pieces: readonly string[]): void {
    for (const torn of pieces) {
      const whole = torn && [torn, torn.slice(0, -1)].find(isIntact);
      if (whole) this.#readRecord(whole);
    }
  }

  #readLine(line: string): void {
    const pieces = line.split(SEPARATOR);
    // A checkout or an editor on Windows may have added the carriage return.
    const json = pieces.pop()!.replace(/\r$/, '');
    this.#salvage(pieces);
    if (isIntact(json)) this.#readRecord(json);
    else if (line.trim() !== '') this.#report('does not match its checksum');
    this.#lineNumber++;
  }

  #readRecord(json: string): void {
    const content = parseJson(json);
    const parsed = v.safeParse(recordSchema, content);
    if (parsed.success) this.history.apply(parsed.output);
    else if (v.is(newerOpeningSchema, content)) {
      throw new UnsupportedVersionError(
        `${this.path} has format version ${content.version}, and this hookstep reads up to ${RUN_LOG_VERSION}. ` +
          'Upgrade hookstep to read it.',
      );
    } else if (!v.is(unknownRecordSchema, content)) this.#report(`is not a record (${parsed.issues[0].message})`);
  }

  #report(fault: string): void {
    if (!this.#onDamage) throw this.#damage(fault);
    this.#onDamage(this.#damage(fault));
  }

  #damage(fault: string): DataLossError {
    return new DataLossError(
      `${this.path} is damaged: line ${this.#lineNumber} ${fault}. Delete that line to read the rest.`,
    );
  }
}

function parseJson(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}
