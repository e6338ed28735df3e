// Reads a file as a stream of UTF-8. Offsets count bytes of that stream, whatever the file's compression and encoding.
import { createReadStream } from 'node:fs';
import { open, stat } from 'node:fs/promises';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { messageOf } from '../../../runtime/errors.js';
import { LIMITS, TableError, type TableFile } from '../problems.js';
import { checkRowSize, checkUnpackedSize, LINE_BREAK } from '../records.js';

const GZIP_MAGIC = 0x1f8b;
/** A gzipped file up to this size is unpacked once before parsing, which detects an oversized one far sooner. */
const SMALL_FILE_BYTES = 5_000_000;

const SAMPLE_BYTES = 2_000_000;
/** Text may hold a stray control character, but not one in every twenty. */
const MOST_CONTROL_SHARE = 0.05;
const CODE_OF_TAB = 9;

async function isGzipped(path: string): Promise<boolean> {
  const handle = await open(path);
  const { buffer } = await handle.read(Buffer.alloc(2), 0, 2, 0).finally(() => handle.close());
  return buffer.readUInt16BE() === GZIP_MAGIC;
}

async function* gunzip(file: TableFile, chunkSize?: number): AsyncGenerator<Buffer> {
  const { size } = await stat(file.path);
  let unpacked = 0;
  for await (const bytes of pipeline(createReadStream(file.path), createGunzip({ chunkSize }), () => {})) {
    unpacked += bytes.length;
    checkUnpackedSize(file, size, unpacked);
    yield bytes;
  }
}

/** The first bytes of a file, after any gzip. */
export async function readHead(file: TableFile): Promise<Buffer> {
  try {
    const isCompressed = await isGzipped(file.path);
    const isMeasured = isCompressed && (await stat(file.path)).size <= SMALL_FILE_BYTES;
    let head: Buffer | undefined;
    for await (const bytes of isCompressed ? gunzip(file, 2 ** 20) : createReadStream(file.path)) {
      head ??= bytes.subarray(0, 64);
      if (!isMeasured) break;
    }
    return head ?? Buffer.alloc(0);
  } catch (error) {
    throw explain(file, error);
  }
}

export async function* readText(file: TableFile, offset: number): AsyncGenerator<Buffer> {
  try {
    const decoder = new TextDecoder(file.options.encoding, { fatal: true, ignoreBOM: true });
    const isCompressed = await isGzipped(file.path);
    const start = !isCompressed && decoder.encoding === 'utf-8' ? offset : 0;
    let toSkip = offset - start;
    for await (const bytes of isCompressed ? gunzip(file) : createReadStream(file.path, { start })) {
      const text = Buffer.from(decoder.decode(bytes, { stream: true }));
      if (toSkip < text.length) yield text.subarray(toSkip);
      toSkip = Math.max(0, toSkip - text.length);
    }
    decoder.decode();
  } catch (error) {
    throw explain(file, error);
  }
}

const looksBinary = (bytes: Uint8Array): boolean =>
  bytes.filter((byte) => byte < CODE_OF_TAB).length > MOST_CONTROL_SHARE * bytes.length;

/** Returns the first whole lines of a text, or only its first chunk if `isEnough` accepts that. */
export async function readSample(file: TableFile, isEnough: (start: string) => boolean): Promise<string> {
  const wantedLines = LIMITS.linesAboveHeader + (file.options.headerLine ?? 0);
  let sample = '';
  let lineCount = 0;
  for await (const bytes of readText(file, 0)) {
    const text = bytes.toString();
    if (sample === '' && looksBinary(bytes)) throw notTextError(file);
    if (sample === '' && isEnough(text)) return text;
    sample += text;
    lineCount += text.split(LINE_BREAK).length - 1;
    if (lineCount === 0) checkRowSize(file, sample.length, 1);
    else if (lineCount > wantedLines || (sample.length > SAMPLE_BYTES && !file.options.headerLine)) {
      const wholeLines = sample.match(/[^\r\n]*(?:\r\n|\r|\n)/gy) ?? [];
      return wholeLines.slice(0, wantedLines).join('');
    }
  }
  return sample;
}

function explain(file: TableFile, error: unknown): Error {
  if (error instanceof TableError) return error;
  const { code = '' } = error as NodeJS.ErrnoException;
  if (code === 'ERR_ENCODING_INVALID_ENCODED_DATA') return notTextError(file);
  if (code.startsWith('Z_')) return file.error({}, `the gzip data is cut off or damaged (${messageOf(error)}).`);
  if (code !== 'ERR_ENCODING_NOT_SUPPORTED') return file.error({}, `cannot be read (${messageOf(error)}).`);
  const { encoding } = file.options;
  return file.error({}, (option) => `${option({ encoding })} is not a known encoding. Try windows-1252 or utf-16le.`);
}

function notTextError(file: TableFile): Error {
  return file.error(
    {},
    (option) =>
      `this is not ${file.options.encoding ?? 'UTF-8'} text. If it is text, name its encoding: Excel on Windows often ` +
      `needs ${option({ encoding: 'windows-1252' })} or ${option({ encoding: 'utf-16le' })}. ` +
      'If it is a binary file, save it as CSV first.',
  );
}
