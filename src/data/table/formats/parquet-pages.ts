// Checks the pages of a Parquet column before they are decoded. hyparquet trusts the counts and sizes in them, so one
// damaged byte could make it fill the memory, which ends the process instead of throwing.
import { brotliDecompressSync, gunzipSync } from 'node:zlib';
import crc32 from 'crc-32';
import type { AsyncBuffer, ColumnMetaData, Compressors, PageHeader, SchemaElement } from 'hyparquet';
import { parquetHeader } from 'hyparquet/src/column.js';
import { decompressPage } from 'hyparquet/src/datapage.js';
import { getMaxDefinitionLevel, getMaxRepetitionLevel, getSchemaPath } from 'hyparquet/src/schema.js';
import { readVarInt } from 'hyparquet/src/thrift.js';
import { decompressLz4Raw, decompressZstd, compressors as libraryCompressors } from 'hyparquet-compressors';

/** None of these unpacks past the length that a page declares. */
export const compressors: Compressors = {
  ...libraryCompressors,
  GZIP: (bytes, length) => new Uint8Array(gunzipSync(bytes, { maxOutputLength: length + 1 })),
  BROTLI: (bytes, length) => new Uint8Array(brotliDecompressSync(bytes, { maxOutputLength: length + 1 })),
  ZSTD: (bytes, length) => (length === 0 ? new Uint8Array() : decompressZstd(bytes, new Uint8Array(length))),
  LZ4_RAW: (bytes, length) => (length === 0 ? new Uint8Array() : decompressLz4Raw(bytes, length)),
};

/** Writers pad the last run of packed values, DuckDB to a multiple of 256. */
const MOST_PADDING = 1024;

const isCount = (value: number): boolean => Number.isInteger(value) && value >= 0;

const readerOf = ({ buffer, byteOffset, length }: Uint8Array) => ({
  view: new DataView(buffer, byteOffset, length),
  offset: 0,
});

/** Throws unless the pages keep within what the file's footer says of their column, and match any checksum. */
export async function checkPages(stored: AsyncBuffer, schema: SchemaElement[], column: ColumnMetaData): Promise<void> {
  const start = Number(column.dictionary_page_offset || column.data_page_offset);
  const end = start + Number(column.total_compressed_size);
  if (!(start >= 0 && end >= start && end <= stored.byteLength)) throw new RangeError('a column lies outside the file');
  const bytes = new Uint8Array(await stored.slice(start, end));
  const path = getSchemaPath(schema, column.path_in_schema);
  const levelWidths = [getMaxRepetitionLevel(path), getMaxDefinitionLevel(path)].map((most) => 32 - Math.clz32(most));
  let bytesLeft = Number(column.total_uncompressed_size);
  let valuesLeft = Number(column.num_values);

  for (const reader = readerOf(bytes); reader.offset < bytes.length - 1; ) {
    const header = parquetHeader(reader);
    const { compressed_page_size: size, uncompressed_page_size: unpackedSize, crc } = header;
    const page = bytes.subarray(reader.offset, reader.offset + size);
    const data = header.data_page_header ?? header.data_page_header_v2;
    const count = data ? data.num_values : 0;
    const entryCount = header.dictionary_page_header?.num_values ?? 0;
    reader.offset += size;
    bytesLeft -= unpackedSize;
    valuesLeft -= count;
    // Some writers leave dictionaries and headers out of a column's total, so it may be somewhat short.
    const spareBytes = bytesLeft + Number(column.total_uncompressed_size) + bytes.length;
    if (
      ![size, unpackedSize, count, spareBytes, valuesLeft, entryCount, 8 * unpackedSize - entryCount].every(isCount)
    ) {
      throw new RangeError('a page is larger than its column');
    }
    if (crc !== undefined && crc !== crc32.buf(page)) throw new RangeError('a page does not match its checksum');
    if (count > 0) checkDataPage(page, header, column, levelWidths);
  }
}

/** A data page holds two lists of levels, and then the values. */
function checkDataPage(
  stored: Uint8Array,
  header: PageHeader,
  { codec, type }: ColumnMetaData,
  levelWidths: number[],
): void {
  const { data_page_header: version1, data_page_header_v2: version2, uncompressed_page_size: size } = header;
  const { num_values: count, encoding } = (version1 ?? version2)!;
  const storedLengths = version2 && [version2.repetition_levels_byte_length, version2.definition_levels_byte_length];
  if (version2 && ![version2.num_nulls, ...storedLengths!].every(isCount)) throw new RangeError('a page lacks a count');
  let rest = version2 ? stored : decompressPage(stored, size, codec, compressors);

  for (const [index, width] of levelWidths.entries()) {
    if (width === 0 && !storedLengths) continue;
    const [prefix, length] = storedLengths ? [0, storedLengths[index]!] : [4, readerOf(rest).view.getUint32(0, true)];
    if (width > 0) checkRuns(rest.subarray(prefix), width, count);
    rest = rest.subarray(prefix + length);
  }
  if (!/RLE|DICTIONARY/.test(encoding) || rest.length === 0) return;
  if (version2 && version2.is_compressed !== false) {
    rest = decompressPage(rest, size - (stored.length - rest.length), codec, compressors);
  }
  if (type === 'BOOLEAN') checkRuns(rest.subarray(4), 1, count);
  else checkRuns(rest.subarray(1), rest[0]!, count);
}

/** Each run is one value repeated, or groups of eight packed values, of `width` bits. */
function checkRuns(bytes: Uint8Array, width: number, count: number): void {
  const reader = readerOf(bytes);
  for (let seen = 0; seen < count && reader.offset < bytes.length; ) {
    const head = readVarInt(reader);
    const [isPacked, length] = [head & 1, head >>> 1];
    seen += isPacked ? 8 * length : length;
    // hyparquet takes a byte even for an empty packed run.
    reader.offset += isPacked ? Math.max(length * width, 1) : Math.ceil(width / 8);
    if (seen > count + MOST_PADDING) throw new RangeError('a page has more values than it says');
  }
}
