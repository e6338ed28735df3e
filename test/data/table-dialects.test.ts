import { writeFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { Dataset } from 'hookstep';
import { expect, test } from 'vitest';
import { csvOf, saved } from './tables.js';

const MS_PER_DAY = 86_400_000;

// Each column starts with a cell that shows its notation: a fraction, or a day past the 12th.
const kinds = {
  number: {
    first: 0.5,
    cell: fc.oneof(
      fc.integer({ min: -2e8, max: 2e8 }).map((n) => n / 1000),
      fc.constant(Number.NaN),
    ),
  },
  date: { first: 18_290, cell: fc.integer({ min: 0, max: 24_000 }) },
  text: {
    first: 'first',
    cell: fc
      .array(fc.constantFrom(...',;|\t"\' 1é吭😀', '\n', '\r\n'), { maxLength: 4 })
      .map((middle) => `x${middle.join('')}y`),
  },
};

const tables = fc.array(fc.constantFrom(...Object.keys(kinds)), { minLength: 2, maxLength: 6 }).chain((types) =>
  fc.array(fc.tuple(...types.map((type) => kinds[type].cell)), { minLength: 2, maxLength: 12 }).map((rows) => ({
    types,
    names: types.map((type, index) => `${type} ${index}`),
    rows: [types.map((type) => kinds[type].first), ...rows],
  })),
);

const dialects = fc.record({
  delimiter: fc.constantFrom(',', ';', '\t', '|'),
  lineEnd: fc.constantFrom('\n', '\r\n', '\r'),
  quoteAll: fc.boolean(),
  numberLocale: fc.constantFrom('en-US', 'de', 'fr', 'de-CH', 'en-IN', 'sv'),
  useGrouping: fc.boolean(),
  dateLocale: fc.constantFrom('en-US', 'en-GB', 'de', 'sv', 'ja', 'nl'),
  month: fc.constantFrom('numeric', '2-digit'),
  gap: fc.constantFrom('NA', 'NaN', 'null', '#N/A'),
  above: fc.constantFrom('', 'A title\n\n', 'sep'),
  trailing: fc.constantFrom([], [''], ['', '']),
  mark: fc.constantFrom('', '\uFEFF'),
  encoding: fc.constantFrom('utf-8', 'utf-16le'),
  isGzipped: fc.boolean(),
});

test('random tables, written in random dialects, are read back', async () => {
  const path = saved('');
  let run = 0;
  await fc.assert(
    fc.asyncProperty(tables, dialects, async ({ types, names, rows }, dialect) => {
      const { numberLocale, useGrouping, dateLocale, month, encoding } = dialect;
      const write = {
        number: (value) => (Number.isNaN(value) ? dialect.gap : value.toLocaleString(numberLocale, { useGrouping })),
        date: (days) =>
          new Date(days * MS_PER_DAY).toLocaleDateString(dateLocale, {
            timeZone: 'UTC',
            year: 'numeric',
            month,
            day: month,
          }),
        text: String,
      };
      const records = [names, ...rows.map((row) => row.map((value, index) => write[types[index]](value)))];
      const above = dialect.above === 'sep' ? `sep=${dialect.delimiter}\n` : dialect.above;
      const text =
        dialect.mark +
        above +
        csvOf(
          records.map((cells) => [...cells, ...dialect.trailing]),
          dialect,
        );
      const bytes = Buffer.from(text, encoding);
      writeFileSync(`${path}${++run}`, dialect.isGzipped ? gzipSync(bytes) : bytes);

      const expected = rows.map((row) => Object.fromEntries(row.map((value, index) => [names[index], value])));
      expect(await Dataset.fromCsv(`${path}${run}`, { encoding }).toArray()).toEqual(expected);
    }),
    { numRuns: 150 },
  );
});

test('a number of any length is read to the last bit, with either decimal mark', async () => {
  const cells = fc.sample(fc.stringMatching(/^-?(0|[1-9]\d{0,17})\.\d{1,24}$/, { size: 'max' }), 2000);
  for (const mark of ['.', ',']) {
    const path = saved(`x;y\n${cells.map((cell) => `${cell.replace('.', mark)};a\n`).join('')}`);
    expect((await Dataset.fromCsv(path).toArray()).map(({ x }) => x)).toEqual(cells.map(Number));
  }
});

test('a file of many chunks is read whole, with characters and line ends that straddle them', async () => {
  const rows = Array.from({ length: 12_000 }, (_, x) => ({ x, word: `吭${'😀'.repeat(x % 5)}\r\né` }));
  const csv = csvOf([['x', 'word'], ...rows.map(({ x, word }) => [String(x), word])], { lineEnd: '\r\n' });
  expect(await Dataset.fromCsv(saved(csv)).toArray()).toEqual(rows);
  await expect(Dataset.fromCsv(saved(`${csv}short`)).toArray()).rejects.toMatchObject({ line: 24_002 });
  expect(await Dataset.fromCsv(saved(rows.map((row) => JSON.stringify(row)).join('\r\n'))).toArray()).toEqual(rows);
});
