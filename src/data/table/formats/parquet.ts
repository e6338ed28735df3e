// Reads Parquet through hyparquet, one row group at a time.
import {
  type AsyncBuffer,
  asyncBufferFromFile,
  type FileMetaData,
  parquetMetadataAsync,
  parquetRead,
  parquetSchema,
  type SchemaElement,
  type SchemaTree,
} from 'hyparquet';
import { roundToDigits } from '../../../runtime/numbers.js';
import { shortestFloat32 } from '../numbers.js';
import type { TableFile } from '../problems.js';
import { type Bookmark, checkUnpackedSize, type Layout, type RecordChunks, ROW_NAMES } from '../records.js';
import { clockCell } from '../values.js';
import { checkPages, compressors } from './parquet-pages.js';
import { FIRST_ROW, NamedCells, readRows } from './typed-rows.js';

const FORMAT = 'Parquet file';
/**
 * Each value counts this many bytes towards the limit, because a run of equal values takes almost no room in the file.
 */
const BYTES_FOR_VALUE = 4;
const PANDAS_INDEX = '__index_level_0__';

export async function parquetLayout(file: TableFile): Promise<Layout> {
  try {
    const stored = await asyncBufferFromFile(file.path);
    // The search for geometry columns never ends on some damaged schemas.
    const metadata = await parquetMetadataAsync(stored, { geoparquet: false });
    checkUnpackedSize(file, stored.byteLength, unpackedSizeOf(metadata));
    const reader = new ParquetReader(file, stored, metadata);
    return {
      hasHeaderRow: false,
      names: reader.columns.names,
      dataStart: FIRST_ROW,
      read: (from) => reader.read(from),
    };
  } catch (error) {
    throw file.unreadable(FORMAT, error);
  }
}

function unpackedSizeOf({ row_groups: groups }: FileMetaData): number {
  let size = 0;
  for (const { columns, num_rows: rowCount } of groups) {
    size += Math.abs(Number(rowCount));
    for (const { meta_data: chunk } of columns) {
      const valueCount = Math.max(Number(chunk!.num_values), Number(rowCount));
      size += Math.max(Number(chunk!.total_uncompressed_size), BYTES_FOR_VALUE * valueCount);
    }
  }
  return size;
}

const TICKS_PER_MS: Readonly<Record<string, number>> = { MILLIS: 1, MICROS: 1e3, NANOS: 1e6 };

/**
 * Returns a function that converts a stored value to the one that CSV would have. A float32 or a decimal becomes 55.8
 * rather than 55.79999…, and a time of day becomes `09:30:00` rather than a count of ticks.
 */
function converterFor({
  type,
  converted_type: converted,
  logical_type: logical,
}: SchemaElement): (value: unknown) => unknown {
  const ticksPerMs =
    TICKS_PER_MS[logical?.type === 'TIME' ? logical.unit : (converted?.match(/^TIME_(.+)/)?.[1] ?? '')];
  if (ticksPerMs) {
    return (ticks) => (ticks === null || ticks === undefined ? ticks : clockCell(Number(ticks) / ticksPerMs));
  }
  const isDecimal = converted === 'DECIMAL' || logical?.type === 'DECIMAL';
  return (value) => {
    if (typeof value !== 'number') return value;
    if (isDecimal) return roundToDigits(value, 15);
    return type === 'FLOAT' ? shortestFloat32(value) : value;
  };
}

class ParquetReader {
  readonly columns: NamedCells;
  readonly #fields: readonly SchemaTree[];

  constructor(
    private readonly file: TableFile,
    private readonly stored: AsyncBuffer,
    private readonly metadata: FileMetaData,
  ) {
    this.columns = new NamedCells(file);
    this.#fields = parquetSchema(metadata).children;
  }

  async *read({ offset }: Bookmark): RecordChunks {
    try {
      let groupStart = 0;
      for (const group of this.metadata.row_groups) {
        const groupEnd = groupStart + Number(group.num_rows);
        if (groupEnd < groupStart) throw new RangeError('it has a negative count of rows');
        if (groupEnd > Math.max(offset, groupStart)) {
          for (const column of group.columns) await checkPages(this.stored, this.metadata.schema, column.meta_data!);
          yield* this.#readGroup(groupStart, groupEnd, offset);
        }
        groupStart = groupEnd;
      }
    } catch (error) {
      throw this.file.unreadable(FORMAT, error);
    }
  }

  async *#readGroup(rowStart: number, rowEnd: number, offset: number): RecordChunks {
    const { file, stored, metadata } = this;
    const values = new Map(this.#fields.map(({ element }) => [element.name, [] as unknown[]]));
    // Any number of cells may refer to one long string in a dictionary.
    let textLength = 0;
    await parquetRead({
      file: stored,
      metadata,
      compressors,
      rowStart,
      rowEnd,
      onChunk(chunk) {
        const column = values.get(chunk.columnName)!;
        for (let index = 0; index < chunk.columnData.length; index++) {
          const value: unknown = chunk.columnData[index];
          column[chunk.rowStart - rowStart + index] = value;
          if (typeof value === 'string') textLength += value.length;
        }
      },
    });
    checkUnpackedSize(file, stored.byteLength, textLength);

    const fields = this.#fields.map(({ element }) => {
      const column = values.get(element.name)!;
      if (column.length !== rowEnd - rowStart) throw new RangeError(`the column ${element.name} has lost values`);
      return { name: element.name === PANDAS_INDEX ? ROW_NAMES : element.name, column, convert: converterFor(element) };
    });
    yield* readRows(Math.max(offset, rowStart), rowEnd, (index) => {
      const row = Object.fromEntries(
        fields.map(({ name, column, convert }) => [name, convert(column[index - rowStart])]),
      );
      return this.columns.cellsOf(row, index + 1);
    });
  }
}
