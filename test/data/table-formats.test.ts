import { writeFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { Dataset, scanTable, TableError } from 'hookstep';
import { parquetWriteBuffer } from 'hyparquet-writer';
import { describe, expect, test } from 'vitest';
import { captureLogs } from '../support/logs.js';
import { csvOf, sampleHeader, sampleRows, sampleText, saved } from './tables.js';
import { edited, workbookOf, zipOf } from './workbooks.js';

const read = (contents, options) => Dataset.fromCsv(saved(contents), options).toArray();
const clean = await Dataset.fromCsv(new URL('penguins-sample.csv', import.meta.url)).toArray();

const isNumeric = (index) => index >= 2 && index <= 5;
const typedRows = sampleRows.map((row) => row.map((cell, index) => (isNumeric(index) ? Number(cell) : cell)));
const datedRows = typedRows.map((row) => row.with(7, new Date(row[7])));
const objects = typedRows.map((row) => Object.fromEntries(row.map((value, index) => [sampleHeader[index], value])));
const jsonLinesOf = (rows) => rows.map((row) => JSON.stringify(row)).join('\n');

const parquetOf = (columnData, options) => Buffer.from(parquetWriteBuffer({ columnData, ...options }));
const PARQUET_TYPES = ['STRING', 'STRING', 'DOUBLE', 'FLOAT', 'INT32', 'INT64', 'STRING', 'TIMESTAMP'];
const parquetColumns = PARQUET_TYPES.map((type, index) => ({
  name: sampleHeader[index],
  type,
  data: datedRows.map((row) => (type === 'INT64' ? BigInt(row[index]) : row[index])),
}));
const workbook = workbookOf({ Penguins: [sampleHeader, ...datedRows] });

const FORMS = {
  'a workbook': workbook,
  'a workbook of text cells': workbookOf({ Empty: [], Penguins: [sampleHeader, ...sampleRows] }),
  Parquet: parquetOf(parquetColumns),
  'Parquet in several row groups': parquetOf(parquetColumns, { rowGroupSize: 16 }),
  'a JSON array': JSON.stringify(objects),
  'an indented, gzipped JSON array': gzipSync(`\uFEFF${JSON.stringify(objects, undefined, 2)}`),
  'a JSON array of arrays': JSON.stringify([sampleHeader, ...typedRows]),
};

describe.each(Object.entries(FORMS))('%s', (_form, contents) => {
  test('reads the same as the clean table, with no note', async () => {
    const logs = captureLogs();
    expect(await read(contents)).toEqual(clean);
    expect(logs.warn).toEqual([]);
  });

  test('resumes from a saved position', async () => {
    const table = await scanTable(saved(contents));
    const first = table.open();
    for (let row = 0; row < 21; row++) await first.next();
    const second = table.open(JSON.parse(JSON.stringify(first.position())));
    expect(await second.next()).toEqual(clean[21]);
    await Promise.all([first.close(), second.close()]);
  });
});

describe('workbooks', () => {
  const twoSheets = workbookOf({
    Notes: [['Seen'], ['Twice']],
    'All birds': [['Title'], [], sampleHeader, ...datedRows],
  });

  test('a sheet is chosen by name, and the first is read with a note of the others', async () => {
    expect(await read(twoSheets, { sheet: 'all birds' })).toEqual(clean);
    await expect(read(twoSheets, { sheet: 'Birds' })).rejects.toThrow(/no sheet "Birds".*"Notes".*"All birds"/);
    const logs = captureLogs();
    expect(await read(twoSheets)).toEqual([{ Seen: 'Twice' }]);
    expect(logs.warn).toEqual([expect.stringMatching(/sheet "Notes" is read.*sheet: "All birds"/)]);
  });

  test('a hidden sheet is read only by name', async () => {
    const contents = edited(twoSheets, 'name="Notes"', '$& state="hidden"');
    expect(await read(contents)).toEqual(clean);
    expect(await read(contents, { sheet: 'Notes' })).toEqual([{ Seen: 'Twice' }]);
  });

  test('a cell that is merged over several rows is in each of them', async () => {
    const rows = [
      ['region', 'sales'],
      ['North', 1],
      [null, 5],
      [null, 7],
    ];
    const merges = '<mergeCells><mergeCell ref="A2:A3"/></mergeCells>';
    const contents = edited(workbookOf({ 'R&amp;D': rows }), '</sheetData>', `$&${merges}`);
    expect((await read(contents)).map(({ region }) => region)).toEqual(['North', 'North', '']);
  });

  test('a formula with no saved value is a gap, with a warning', async () => {
    const logs = captureLogs();
    const contents = edited(
      workbookOf({
        Sheet: [
          ['a', 'b'],
          [1, 2],
          [3, 77],
        ],
      }),
      '<v>77</v>',
      '<f>A3*2</f><v/>',
    );
    expect((await read(contents)).map(({ b }) => b)).toEqual([2, Number.NaN]);
    expect(logs.warn).toEqual([expect.stringMatching(/in B3 have no saved value/)]);
  });

  test('times are seconds in a workbook that counts days from 1904', async () => {
    const contents = edited(
      workbookOf({ Sheet: [['took'], [{ hours: 1.5 }]] }),
      '<sheets>',
      '<workbookPr date1904="1"/>$&',
    );
    expect(await read(contents, { types: { took: 'number' } })).toEqual([{ took: 5400 }]);
  });

  test('a failed formula is refused by its row, as in CSV', async () => {
    const contents = workbookOf({
      Sheet: [sampleHeader, ...datedRows.with(3, datedRows[3].with(2, { error: '#DIV/0!' }))],
    });
    await expect(read(contents)).rejects.toThrow(/line 5, column "bill_length_mm": "#DIV\/0!"/);
  });

  test('times are exact, and durations are seconds', async () => {
    const hours = Array.from({ length: 30 }, (_, hour) => hour);
    const rows = hours.map((hour) => [new Date(Date.UTC(2021, 0, 1, hour)), { hours: hour + 0.5 }]);
    expect(await read(workbookOf({ Sheet: [['at', 'took'], ...rows] }))).toEqual(
      hours.map((hour) => ({ at: expect.closeTo(18_628 + hour / 24, 10), took: 3600 * hour + 1800 })),
    );
  });

  test("a number cell keeps its value whatever the text cells' decimal mark", async () => {
    expect(
      await read(
        workbookOf({
          Sheet: [
            ['a', 'b'],
            [1.234, '0,5'],
          ],
        }),
      ),
    ).toEqual([{ a: 1.234, b: 0.5 }]);
  });
});

test('the fields of nested objects are columns, in JSON and in Parquet', async () => {
  const users = [
    { age: 30, home: { city: 'Oslo' } },
    { age: 41, home: { city: 'Lima' } },
  ];
  const expected = users.map(({ age, home }) => ({ 'user.age': age, 'user.home.city': home.city }));
  expect(await read(jsonLinesOf(users.map((user) => ({ user }))))).toEqual(expected);
  expect(await read(parquetOf([{ name: 'user', type: 'JSON', data: users }]))).toEqual(expected);
});

test('a time of day in Parquet is seconds, as in CSV', async () => {
  const schema = [
    { name: 'root', num_children: 1 },
    { name: 'at', type: 'INT64', repetition_type: 'REQUIRED', converted_type: 'TIME_MICROS' },
  ];
  const contents = parquetOf([{ name: 'at', data: [34_200_000_000n] }], { schema });
  expect(await read(contents, { types: { at: 'number' } })).toEqual([{ at: 34_200 }]);
});

test('a file of one JSON object may be one row', async () => {
  expect(await read('{"user":{"age":30,"tall":1},"tokens":[1,2]}')).toEqual([
    { 'user.age': 30, 'user.tall': 1, tokens: [1, 2] },
  ]);
});

test("Python's NaN is a missing value, and its Infinity is refused by line", async () => {
  const contents = '{"x": 1.5, "note": "NaN"}\n{"x": NaN, "note": "a: NaN"}\n';
  expect(await read(contents)).toEqual([
    { x: 1.5, note: 'NaN' },
    { x: Number.NaN, note: 'a: NaN' },
  ]);
  await expect(read(`${contents}{"x": -Infinity}`)).rejects.toThrow(/line 3, column "x": "-Infinity"/);
});

describe("R's row names", () => {
  const quoted = (cells) => cells.map((cell) => (typeof cell === 'string' ? `"${cell}"` : cell));
  test.each([',', '\t', ' '])('get a column of their own, between %j', async (delimiter) => {
    const records = [sampleHeader, ...typedRows.map((row, index) => [String(3 * index + 2), ...row])];
    const contents = records.map((cells) => `${quoted(cells).join(delimiter)}\n`).join('');
    expect(await read(contents, { ignore: ['rownames'] })).toEqual(clean);
  });

  test('are not assumed where every row has a stray delimiter', async () => {
    await expect(read('name,price\npen,1,5\nink,2,5\n')).rejects.toThrow(/line 2.*3 cells, but the header has 2/);
  });
});

describe('several files', () => {
  const [start, middle, end] = [sampleRows.slice(0, 20), datedRows.slice(20, 59), objects.slice(59)];
  const first = () => saved(csvOf([sampleHeader, ...start]));
  const reordered = [sampleHeader.map((name) => name.toUpperCase()), ...middle].map((row) => row.toReversed());

  test('are one table, whatever their formats and the order of their columns', async () => {
    const paths = [first(), saved(workbookOf({ Sheet: reordered })), saved(jsonLinesOf(end))];
    expect(await Dataset.fromCsv(paths).toArray()).toEqual(clean);
    const table = await scanTable(paths);
    const cursor = table.open();
    for (let row = 0; row < 30; row++) await cursor.next();
    const resumed = table.open(cursor.position());
    expect([table.rowCount, await resumed.next()]).toEqual([60, clean[30]]);
  });

  test.each([
    ['lacks a column', 'a\n3\n', /second\.csv: there is no column "b"/],
    ['has another column', 'a,b,c\n3,4,5\n', /first\.csv: there is no column "c"/],
    ['has a word among numbers', 'a,b\n3,many\n', /second\.csv, line 2, column "b": "many" is not a number/],
    ['has another unit', 'a,b\n3,4%\n', /first\.csv, column "b": its numbers are not in "%"/],
  ])('one that %s is refused by name', async (_what, second, message) => {
    await expect(scanTable([saved('a,b\n1,2\n2,3\n', 'first.csv'), saved(second, 'second.csv')])).rejects.toThrow(
      message,
    );
  });

  test('lines cannot be skipped by number', async () => {
    await expect(scanTable([first(), first()], { skipLines: [2] })).rejects.toThrow(/out of every file/);
  });
});

describe('another format is refused by name', () => {
  const byColumn = Object.fromEntries(
    sampleHeader.map((name, index) => [name, { ...typedRows.map((row) => row[index]) }]),
  );
  test.each([
    ['Arrow', Buffer.from('ARROW1\0\0\xff\xff\xff\xff', 'latin1'), /this is an Arrow \(Feather\) file\. Save/],
    ['.xls', Buffer.from('d0cf11e0a1b11ae1', 'hex'), /old Excel workbook/],
    ['R data', gzipSync('RDX3\nX\n\0\0\0\x03'), /an R data file/],
    ['SQLite', 'SQLite format 3\0', /an SQLite database/],
    ['.ods', zipOf({ 'content.xml': '<a/>' }), /an OpenDocument file/],
    ['zipped CSV', zipOf({ 'table.csv': sampleText }), /a ZIP archive/],
    ["pandas' default JSON", JSON.stringify(byColumn), /keyed by column.*orient='records'/],
    ['JSON with a data field', JSON.stringify({ data: objects }, undefined, 1), /with the rows inside it/],
    ["an API's response", JSON.stringify({ count: 60, results: objects }), /with the rows inside it/],
    ['JSON with a list for each column', '{"a":[1,2],"b":["x","y"]}', /keyed by column/],
    ['JSON keyed by row name', JSON.stringify({ ann: objects[0], bo: objects[1] }), /keyed by column or by row/],
  ])('%s', async (_format, contents, message) => {
    const error = await read(contents).catch((thrown) => thrown);
    expect(error.message).toMatch(message);
    expect(error.options).toEqual([]);
  });
});

describe('a small file that unpacks past the limit is refused', () => {
  const longText = 'x'.repeat(100_000);
  const withSize = (archive, size) => {
    archive.writeUInt32LE(size, archive.lastIndexOf('PK\x01\x02') + 24);
    return archive;
  };
  test.each([
    ['gzip', () => Buffer.concat(Array(101).fill(gzipSync('1,2\n'.repeat(250_000))))],
    ['a workbook with a large part', () => withSize(workbookOf({ Sheet: [['a']] }), 2e9)],
    [
      'a workbook with one far cell',
      () => workbookOf({ Sheet: '<row r="1000000"><c r="XFD1000000"><v>1</v></c></row>' }),
    ],
    [
      'Parquet that repeats a long text',
      () =>
        parquetOf([{ name: 'a', type: 'STRING', data: Array(1100).fill(longText) }], {
          statistics: false,
          rowGroupSize: 2000,
        }),
    ],
  ])('%s', async (_form, contentsOf) => {
    await expect(read(contentsOf())).rejects.toThrow(/unpacks past the limit of 100 MB/);
  });

  test('a workbook that understates the size of a part is refused', async () => {
    await expect(read(withSize(workbookOf({ Sheet: [[longText]] }), 100))).rejects.toThrow(/workbook cannot be read/);
  });
});

describe('a file with bytes cut off or flipped gives rows or a TableError', () => {
  const damages = (length) =>
    fc.record({
      flips: fc.array(fc.tuple(fc.noBias(fc.nat(length - 1)), fc.integer({ min: 1, max: 255 })), { maxLength: 3 }),
      kept: fc.oneof({ weight: 5, arbitrary: fc.constant(length) }, { weight: 1, arbitrary: fc.nat(length) }),
    });

  test.each([
    ['a workbook', workbook, true],
    ['Parquet', FORMS.Parquet, false],
    ['uncompressed Parquet', parquetOf(parquetColumns, { codec: 'UNCOMPRESSED' }), false],
  ])('%s', async (_form, contents, hasChecksums) => {
    const path = saved('');
    let run = 0;
    const property = fc.asyncProperty(damages(contents.length), async ({ flips, kept }) => {
      const bytes = Buffer.from(contents);
      for (const [at, mask] of flips) bytes[at] ^= mask;
      writeFileSync(`${path}${++run}`, bytes.subarray(0, kept));
      const outcome = await Dataset.fromCsv(`${path}${run}`)
        .toArray()
        .catch((thrown) => thrown);
      if (!Array.isArray(outcome)) expect(outcome).toBeInstanceOf(TableError);
      else if (hasChecksums) expect(outcome).toEqual(clean);
    });
    await fc.assert(property, { numRuns: 80 });
  });
});
