// A file as a stream of UTF-8. Offsets count bytes of that stream, whatever the file's compression and encoding.
import { createReadStream } from 'node:fs';
import { open } from 'node:fs/promises';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { messageOf } from '../../runtime/errors.js';
import type { TableFile } from './problems.js';

const GZIP_MAGIC = 0x1f8b;

async function isGzipped(path: string): Promise<boolean> {
  const handle = await open(path);
  const { buffer } = await handle.read(Buffer.alloc(2), 0, 2, 0).finally(() => handle.close());
  return buffer.readUInt16BE() === GZIP_MAGIC;
}

export async function* readText(file: TableFile, offset: number): AsyncGenerator<Buffer> {
  const { encoding = 'utf-8' } = file.options;
  try {
    const decoder = new TextDecoder(encoding, { fatal: true, ignoreBOM: true });
    const isCompressed = await isGzipped(file.path);
    const start = !isCompressed && decoder.encoding === 'utf-8' ? offset : 0;
    const stored = createReadStream(file.path, { start });
    let toSkip = offset - start;
    for await (const bytes of isCompressed ? pipeline(stored, createGunzip(), () => {}) : stored) {
      const text = Buffer.from(decoder.decode(bytes, { stream: true }));
      if (toSkip < text.length) yield text.subarray(toSkip);
      toSkip = Math.max(0, toSkip - text.length);
    }
    decoder.decode();
  } catch (error) {
    throw explain(file, encoding, error);
  }
}

function explain(file: TableFile, encoding: string, error: unknown): Error {
  const { code = '' } = error as NodeJS.ErrnoException;
  if (code === 'ERR_ENCODING_INVALID_ENCODED_DATA') return notTextError(file);
  if (code.startsWith('Z_')) return file.error({}, `the gzip data is cut off or damaged (${messageOf(error)}).`);
  if (code !== 'ERR_ENCODING_NOT_SUPPORTED') return file.error({}, `cannot be read (${messageOf(error)}).`);
  return file.error({}, (option) => `${option({ encoding })} is not a known encoding. Try windows-1252 or utf-16le.`);
}

export function notTextError(file: TableFile): Error {
  return file.error(
    {},
    (option) =>
      `this is not ${file.options.encoding ?? 'UTF-8'} text. If it is text, name its encoding: Excel on Windows often ` +
      `needs ${option({ encoding: 'windows-1252' })} or ${option({ encoding: 'utf-16le' })}. ` +
      'If it is a binary file, such as a workbook, save it as CSV first.',
  );
}
