import { gzipSync } from 'node:zlib';
import { Dataset, NotFoundError, scanTable, TableError } from 'hookstep';
import { describe, expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { captureLogs } from '../support/logs.js';
import { csvOf, onLine5, sampleHeader, sampleRows, sampleText, sampleWith, saved } from './tables.js';

const read = (contents, options) => Dataset.fromCsv(saved(contents), options).toArray();
const column = async (cells, options, delimiter = ',') =>
  (await read(csvOf([['x', 'other'], ...cells.map((cell) => [cell, 'a'])], { delimiter }), options)).map(({ x }) => x);
const days = (iso) => Date.parse(iso) / 86_400_000;

const clean = sampleRows.map(([species, island, length, depth, flipper, mass, sex, date]) => ({
  species,
  island,
  bill_length_mm: Number(length),
  bill_depth_mm: Number(depth),
  flipper_length_mm: Number(flipper),
  body_mass_g: Number(mass),
  sex,
  observed_on: days(date),
}));
const lines = sampleText.trim().split('\n');
const withLine = (index, line) => `${lines.toSpliced(index, 0, line).join('\n')}\n`;
const comma = (cell) => cell.replace('.', ',');
const thousands = (mark) => (cell) => `${cell[0]}${mark}${cell.slice(1)}`;
const european = (mark) =>
  sampleWith({ bill_length_mm: comma, bill_depth_mm: comma, body_mass_g: thousands(mark) }, { delimiter: ';' });
const dated = (locale, options) =>
  sampleWith({ observed_on: (cell) => new Date(cell).toLocaleDateString(locale, { timeZone: 'UTC', ...options }) });
const jsonLines = sampleRows.map((row, index) => JSON.stringify({ ...clean[index], observed_on: row[7] })).join('\n');

test.each(
  Object.entries({
    'as it is': sampleText,
    'mixed line ends and no last one': lines
      .map((line, index) => line + ['\n', '\r\n', '\r'][index % 3])
      .join('')
      .trimEnd(),
    'blank and separator-only rows': `\n${withLine(4, '  \n,,,,,,,')},,,,,,,\n\n`,
    'trailing separators': sampleText.replaceAll('\n', ',,\n'),
    'a trailing separator on the rows alone': lines.map((line, index) => (index ? `${line},` : line)).join('\n'),
    'a header as wide as a whole sheet': sampleText.replace('\n', `${','.repeat(16_376)}\n`),
    tabs: sampleWith({}, { delimiter: '\t' }),
    'bars, quotes and a byte-order mark': `\uFEFF${sampleWith({}, { delimiter: '|', quoteAll: true })}`,
    'a sep= line': `\uFEFFsep=:\r\n${sampleWith({}, { delimiter: ':' })}`,
    'spaces round cells and quotes': sampleWith({}, { quoteAll: true }).replaceAll(',', ' , '),
    exponents: sampleWith({
      body_mass_g: (cell) => Number(cell).toExponential(),
      flipper_length_mm: (cell) => `${cell}.0`,
    }),
    'thousands commas': sampleWith({ body_mass_g: thousands(',') }),
    'decimal commas and thousands points': european('.'),
    'decimal commas and no-break spaces': european('\u202f'),
    'decimal commas in quotes': sampleWith({ bill_length_mm: comma, bill_depth_mm: comma }),
    'money and full-width digits': sampleWith({
      body_mass_g: (cell) => `$${thousands(',')(cell)}.00`,
      flipper_length_mm: (cell) => cell.replace('1', '１'),
    }),
    'day first': dated('en-GB'),
    'month first, with short years': dated('en-US', { dateStyle: 'short' }),
    'dates as eight digits': sampleWith({ observed_on: (cell) => cell.replaceAll('-', '') }),
    'dates with dots': dated('de'),
    'month names': dated('en-US', { dateStyle: 'full' }),
    'short month names': dated('en-GB', { dateStyle: 'medium' }),
    'French month names': dated('fr', { dateStyle: 'long' }),
    'Japanese dates': dated('ja', { dateStyle: 'long' }),
    gzip: gzipSync(sampleText),
    'JSON Lines': jsonLines,
    'gzipped JSON Lines': gzipSync(jsonLines),
  }),
)('%s: reads the same as the clean table, with no note', async (_form, contents) => {
  const logs = captureLogs();
  expect(await read(contents)).toEqual(clean);
  expect(logs.warn).toEqual([]);
});

test.each([
  ['a title', `Penguins, by island\n\n${sampleText}`, /line 3 is taken as the header/],
  ['export details', `Exported,2024-01-31,,,,,,\nBy,Field station,,,,,,\n${sampleText}`, /line 3 is taken/],
  ['a title with commas over semicolons', `Penguins, 2007, Palmer\n${european('')}`, /line 2 is taken/],
  ['group names', `Bird,Bird,Size,Size,Size,Size,Other,Other\n${sampleText}`, /line 2 is taken/],
  ['a second header', withLine(30, lines[0]), /line 31: this row repeats the header/],
  ['units in cells', sampleWith({ body_mass_g: (cell) => `${cell} g` }), /"body_mass_g".*without the unit "g"/],
])('%s: reads the same as the clean table, with a note that says how', async (_form, contents, note) => {
  const logs = captureLogs();
  expect(await read(contents)).toEqual(clean);
  expect(logs.warn).toEqual([expect.stringMatching(note)]);
});

const totals = (name, divisor = 1) =>
  `${name},,${[2, 3, 4, 5].map((index) => (sampleRows.reduce((sum, row) => sum + Number(row[index]), 0) / divisor).toFixed(1))},,`;

test.each([
  ['a row of units', withLine(1, ',,mm,mm,mm,g,,'), 2, { skipLines: [2] }],
  ['totals', withLine(61, totals('Total')), 62, { skipLines: [62] }],
  ['totals on top', withLine(1, totals('Total')), 2, { skipLines: [2] }],
  ['totals in another language', withLine(61, totals('Yhteensä')), 62, { skipLines: [62] }],
  ['averages', withLine(61, totals('Average', 60)), 62, { skipLines: [62] }],
  [
    'a total of one column',
    withLine(61, totals('Total').replace(/,,[\d.]+,[\d.]+,[\d.]+/, ',,1,2,3')),
    62,
    { skipLines: [62] },
  ],
  ['a footnote', withLine(61, 'Source: Palmer Station,,,,,,,'), 62, { skipLines: [62] }],
  ['a short row', withLine(4, 'Adelie,Dream'), 5, { raggedRows: 'skip' }],
  ['a long row', withLine(4, `${lines[1]},more`), 5, { skipLines: [5] }],
])('%s: is refused by line, and the option in the message resolves it', async (_form, contents, line, options) => {
  const error = await read(contents).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(TableError);
  expect(error.message).toContain(`line ${line}`);
  expect(error.message).toContain(JSON.stringify(Object.values(options)[0]));
  expect(await read(contents, options)).toEqual(clean);
});

test('a total is refused even if gains and losses make it smaller than its parts', async () => {
  await expect(read('shop,profit\na,50\nb,-40\nc,30\nd,-45\ne,12\nf,5\nTotal,12\n')).rejects.toThrow(/line 8.*totals/);
});

test('a block of notes is refused as a whole, and so is a note below a narrow table', async () => {
  const notes = ['Notes', ...'abcd'.split('').map((mark) => `${mark}: figures are rounded`)];
  await expect(read(sampleText + notes.map((note) => `${note},,,,,,,\n`).join(''))).rejects.toThrow(
    /like a footnote.*skipLines: \[62,63,64,65,66\]/,
  );
  const narrow = `name,size\n${'a,1\n'.repeat(6)}`;
  await expect(read(`${narrow},\nSource: the office,\n`)).rejects.toThrow(/line 9.*like a footnote/);
  expect(await read(`${narrow}a very long name,\n`)).toHaveLength(7);
});

describe('subtotals', () => {
  const groups = ['Adelie', 'Chinstrap', 'Gentoo'].map((name) => sampleRows.filter(([species]) => species === name));
  const sumsOf = (rows) => [2, 3, 4, 5].map((index) => rows.reduce((sum, row) => sum + Number(row[index]), 0));
  const meansOf = (rows) => sumsOf(rows).map((sum) => sum / rows.length);
  const summary = (name, numbers, other = '') => [name, other, ...numbers.map((each) => each.toFixed(1)), other, ''];
  const tableWith = (summaryOf) => csvOf([sampleHeader, ...groups.flatMap((rows) => [...rows, summaryOf(rows)])]);
  const summaryLines = groups.map((_, last) => groups.slice(0, last + 1).flat().length + last + 2);

  test.each([
    ["Excel's", (rows) => summary(`${rows[0][0]} Total`, sumsOf(rows))],
    ['in another language', (rows) => summary('Yhteensä', sumsOf(rows))],
    ['with no name', (rows) => summary('', sumsOf(rows))],
    ['of averages', (rows) => summary('Average', meansOf(rows))],
    ['with no gap', (rows) => summary('Subtotal', sumsOf(rows), 'all').with(7, '2009-12-31')],
  ])('%s are refused, all at once', async (_form, summaryOf) => {
    const contents = tableWith(summaryOf);
    const { line, message } = await read(contents).catch((thrown) => thrown);
    expect(line).toBe(summaryLines[0]);
    expect(message).toContain(`{ skipLines: [${summaryLines}] }, or keep them all with { keepLines: [${line}] }`);
    expect(await read(contents, { skipLines: summaryLines })).toHaveLength(60);
    expect(await read(contents, { keepLines: [line, summaryLines[2]] })).toHaveLength(63);
  });

  test('a row with only one sign of being a subtotal is data', async () => {
    const named = (name, every) => (cell, index) => (index % every === 3 ? name : cell);
    const counts = (_cell, index) => ['1', '1', '2', '0'][index % 4];
    for (const changes of [
      { species: named('Average', 5), sex: onLine5('') },
      { species: onLine5('Total Recall'), sex: named('', 10) },
      { bill_length_mm: counts, bill_depth_mm: counts, body_mass_g: counts, sex: named('', 7) },
    ]) {
      expect(await read(sampleWith(changes))).toHaveLength(60);
    }
  });
});

test.each([
  ['last', 61, 'Average,Dream,40,17,190,3500,MALE,2008-01-01'],
  ['first', 1, 'Total,Dream,40,17,190,3500,MALE,2008-01-01'],
  ['with a gap of its own', 30, 'Total loss,,40,17,190,3500,MALE,2008-01-01'],
  ['with nothing else', 61, 'Total loss,,,,,,,'],
])('a row that is named like a total is data unless its numbers add up: %s', async (_where, index, line) => {
  expect(await read(withLine(index, line))).toHaveLength(61);
  expect(await read(withLine(index, line), { inferRows: 20 })).toHaveLength(61);
});

test('empty rows are kept on request, but not those below the table', async () => {
  const keep = { emptyRows: 'keep' };
  const xs = async (contents) => (await read(contents, keep)).map(({ x }) => x);
  expect(await xs('x,y\n1,a\n,\n\n2,b\n,\n')).toEqual([1, Number.NaN, 2]);
  expect(await xs('x\n1\n\n""\n2\n\n')).toEqual([1, Number.NaN, Number.NaN, 2]);
  expect(await xs('{"x":1}\n\n{"x":null}\n')).toEqual([1, Number.NaN]);
});

test('totals and repeated headers are noticed past the rows that were scanned too', async () => {
  await expect(read(withLine(61, totals('Total')), { inferRows: 20 })).rejects.toThrow(/line 62.*row of totals/);
  const logs = captureLogs();
  const filler = Array.from({ length: 7000 }, (_, x) => `${x},filler\n`).join('');
  const rows = Dataset.fromCsv(saved(`x,y\n${filler}x,y\n`), { inferRows: 20 }).repeat(2);
  expect(await rows.toArray()).toHaveLength(14_000);
  expect(logs.warn).toEqual([expect.stringMatching(/line 7002: this row repeats the header/)]);
});

describe('numbers', () => {
  test.each(['#DIV/0!', 'Infinity', '1e999', 'about 40', '40 mm', '2020-01-01'])(
    '%s among them is refused',
    async (cell) => {
      const contents = sampleWith({ bill_length_mm: onLine5(cell) });
      await expect(read(contents)).rejects.toMatchObject({
        line: 5,
        column: 'bill_length_mm',
        message: expect.stringContaining(cell),
      });
      expect((await read(contents, { missing: [cell] }))[3].bill_length_mm).toBeNaN();
    },
  );

  test('the usual markers of a missing value are NaN, and are counted', async () => {
    const gaps = ['', 'NA', 'n/a', 'NaN', 'null', 'None', '#N/A', '?', '-', '.', '\\N'];
    expect(await column(['1.5', ...gaps])).toEqual([1.5, ...gaps.map(() => Number.NaN)]);
    const table = await scanTable(saved(sampleWith({ body_mass_g: onLine5('NA') })));
    expect(table.column('Body Mass G')).toMatchObject({ type: 'number', missingCount: 1 });
  });

  test('signs, percentages and other groupings of digits are read', async () => {
    expect(await column(['(1,200.50)', '−3', "1'000", '1,23,456', '-$5', '+.5'])).toEqual([
      -1200.5, -3, 1000, 123_456, -5, 0.5,
    ]);
    expect(await column(['7.3%', '100 %'])).toEqual([0.073, 1]);
    await expect(column(['7.3%', '5'])).rejects.toThrow(/line 3.*not in the unit of "7.3%"/);
    await expect(column(['1.5 kg', '900 g'])).rejects.toThrow(/not in the unit of "1.5 kg"/);
  });

  test('an ambiguous decimal mark is never guessed silently', async () => {
    await expect(column(['1.234'], {}, ';')).rejects.toThrow(/line 2, column "x": "1.234" is ambiguous.*decimal/);
    expect(await column(['1.234'], { decimal: ',' }, ';')).toEqual([1234]);
    expect(await column(['1,234', '0,5'], {}, ';')).toEqual([1.234, 0.5]);
    await expect(column(['1.5', '2.5', '2,5'])).rejects.toThrow(/line 4.*different decimal marks/);
    const logs = captureLogs();
    expect(await column(['1,234'])).toEqual([1234]);
    expect(logs.warn).toEqual([expect.stringMatching(/marking thousands/)]);
  });

  test('amounts of time and times of day are seconds', async () => {
    const minutes = Array.from({ length: 15 }, (_, index) => 10 + index);
    expect(await column(minutes.map((minute) => `26:${minute}:05`))).toEqual(minutes.map((each) => 93_605 + 60 * each));
    expect(await column(minutes.map((minute) => `1:${minute} PM`))).toEqual(minutes.map((each) => 46_800 + 60 * each));
    const asNumber = { types: { x: 'number' } };
    expect(await column(['2 days 01:00:00', '-1 day, 23:00:00', '-0:00:01.5'], asNumber)).toEqual([
      176_400, -3600, -1.5,
    ]);
    await expect(column([...minutes.map((minute) => `${minute}:30`), '1:02:03'])).rejects.toThrow(/not in the unit/);
  });

  test.each([
    ['a currency code in front', (n) => `CHF ${n}'250.50`, (n) => 1000 * n + 250.5],
    ['a currency sign with letters', (n) => `R$ ${n},50`, (n) => n + 0.5],
    ['an abbreviated currency', (n) => `${n},50 kr.`, (n) => n + 0.5],
    ['the accounting format', (n) => (n % 2 ? `$   (${n}.50)` : '$ -'), (n) => (n % 2 ? -n - 0.5 : 0)],
    ['a unit of two words', (n) => `${n} sq ft`, (n) => n],
    ['a rate', (n) => `$${n}/hr`, (n) => n],
    ['a unit in the singular and the plural', (n) => (n > 1 ? `${n} years` : '1 year'), (n) => n],
    ['hours and minutes in words', (n) => `2 hr ${n} min`, (n) => 7200 + 60 * n],
    [
      'durations that may lack a part',
      (n) => [`${n}m`, `1h ${n}m`, `${n}h`][n % 3],
      (n) => [60 * n, 3600 + 60 * n, 3600 * n][n % 3],
    ],
    ['ISO durations', (n) => `P1DT0H${n}M0S`, (n) => 86_400 + 60 * n],
    ['lap times', (n) => `1:${10 + n}.5`, (n) => 70.5 + n],
  ])('a column with %s is read as amounts', async (_form, cellOf, amountOf) => {
    const counts = Array.from({ length: 20 }, (_, index) => index + 1);
    expect(await column(counts.map(cellOf))).toEqual(counts.map(amountOf));
  });

  test('a lone column of decimal commas is one column', async () => {
    expect(await read('x\n1,5\n2,5\n')).toEqual([{ x: 1.5 }, { x: 2.5 }]);
  });
});

describe('text', () => {
  test.each([
    [['00501', '501', '10001']],
    [['0E8', '0', '1E2']],
    [['20240131', '20240131', '20240133', '20240133']],
    [['16777217', '16777216', '16777217']],
    [['9007199254740993', '9007199254740992']],
    [['None', 'NA', 'Minor']],
    [['2', '4', '5more', '2', '4', '5more', '5more', '2']],
    [['12A', '14B', '1.2.10']],
    [['\u001b[31mred\u001b[0m', 'nul\0', '<b>x</b>', '5" pipe', ...'abcdefgh']],
  ])('%j stays text', async (cells) => {
    expect(await column(cells)).toEqual(cells);
  });

  test('composed and decomposed accents are one category', async () => {
    expect(await column(['Ade\u0301lie', 'Adélie', '👨‍🔧'])).toEqual(['Adélie', 'Adélie', '👨‍🔧']);
  });

  test('a quoted cell holds a comma, a quote and a line break', async () => {
    expect(await read('id,note\n1,"a, ""b\nc"\n2,d\n')).toEqual([
      { id: 1, note: 'a, "b\nc' },
      { id: 2, note: 'd' },
    ]);
  });

  test('lines are counted as an editor does, past quoted line breaks', async () => {
    await expect(read('x,y\r\n1,"a\r\nb"\r\n\r\n2\r\n')).rejects.toMatchObject({ line: 5 });
    await expect(read('x,y\n\n \n1,a\n\n2,"b\n')).rejects.toMatchObject({ line: 6 });
  });

  test('a stray quote never swallows rows', async () => {
    await expect(read('x,y\n1,a\n2,"b\n3,c\n')).rejects.toThrow(/line 3: a quote is never closed/);
    await expect(read('x,y\n1,a\n2,"b\n3,c\n4,"d\n')).rejects.toThrow(/line 3: /);
  });

  test('between tabs, quotes that enclose no whole cell are text', async () => {
    expect(await read('title\tn\n"Tiny Tim" Live\t1\nOther\t2\n')).toEqual([
      { title: '"Tiny Tim" Live', n: 1 },
      { title: 'Other', n: 2 },
    ]);
  });

  test.each(['\t', ','])(
    'lines between two quotes that could each be a row need an option, with %j',
    async (delimiter) => {
      const contents = 'note,a,b\nfine,1,2\n"Great,3,4\nslow,5,6\nit is 15",7,8\n'.replaceAll(',', delimiter);
      await expect(read(contents)).rejects.toThrow(/line 3: a quote opens here and runs on to line 5.*quotes: "text"/);
      expect(await read(contents, { quotes: 'text' })).toHaveLength(4);
      expect(await read(contents, { quotes: 'csv' })).toHaveLength(2);
    },
  );

  test('another encoding must be named', async () => {
    const contents = Buffer.from('x,y\nGr\xfc\xdfe \x80,1\n', 'latin1');
    await expect(read(contents)).rejects.toThrow(/not UTF-8.*encoding: "windows-1252"/);
    expect(await read(contents, { encoding: 'windows-1252' })).toEqual([{ x: 'Grüße €', y: 1 }]);
    await expect(read(contents, { encoding: 'ansi' })).rejects.toThrow(/not a known encoding/);
  });
});

describe('dates', () => {
  test('day and month are never guessed', async () => {
    await expect(column(['03/04/2020', '05/06/2020'])).rejects.toThrow(/line 2, column "x".*dateOrder: "dmy"/);
    expect(await column(['03/04/2020'], { dateOrder: 'dmy' })).toEqual([days('2020-04-03')]);
    expect(await column(['03/04/2020', '03/14/2020'])).toEqual([days('2020-03-04'), days('2020-03-14')]);
    await expect(column(['13/04/2020', '03/14/2020'])).rejects.toThrow(/different orders of day and month/);
  });

  test('the century of a year from 40 to 68 is never guessed', async () => {
    const cells = ['12/13/99', '03/02/68'];
    await expect(column(cells)).rejects.toThrow(/line 3, column "x".*firstYear: 1930/);
    await expect(column(cells, { inferRows: 1 })).rejects.toThrow(/line 3, column "x".*firstYear/);
    expect(await column(cells, { firstYear: 1930 })).toEqual([days('1999-12-13'), days('1968-03-02')]);
    expect(await column(['12/13/39', '03/02/2068'])).toEqual([days('2039-12-13'), days('2068-03-02')]);
  });

  test('the time of day is read, in UTC unless a zone is given', async () => {
    const cells = ['2020-03-04T18:00:00Z', '2020-03-04 20:00+02:00', 'Mar 4, 2020, 6:00 PM', '4-Mar-20 18:00:00.000'];
    expect(await column(cells)).toEqual(cells.map(() => days('2020-03-04') + 0.75));
  });

  test.each([
    'Wed Mar 04 2020 19:00:00 GMT+0100 (Central European Standard Time)',
    'Wed Mar  4 18:00:00 2020',
    'Wed Mar 04 18:00:00 +0000 2020',
    '04/Mar/2020:18:00:00 +0000',
    '2020/03/04 7:00:00 PM GMT+1',
    '2020-03-04 18:00:00 +0000 UTC',
    '20200304T180000Z',
  ])('the timestamp %s is read', async (cell) => {
    expect(await column([cell])).toEqual([days('2020-03-04') + 0.75]);
  });

  test("a month is its first day, and MySQL's zero date is a gap", async () => {
    expect(await column(['03/2020', '0000-00-00'])).toEqual([days('2020-03-01'), Number.NaN]);
  });

  test('short dates that seem to start with the year get a warning', async () => {
    const logs = captureLogs();
    await column(['23-01-05', '23-02-17', '23-03-28']);
    await column(['13-01-23', '17-02-23', '28-03-24']);
    expect(logs.warn).toEqual([expect.stringMatching(/"23-01-05" is read as day, month and year/)]);
  });

  test('dates among many words are text, with a warning', async () => {
    const logs = captureLogs();
    await column(Array.from({ length: 10 }, (_, index) => (index % 3 ? `2020-01-1${index}` : 'open')));
    expect(logs.warn).toEqual([expect.stringMatching(/line 2.*"open" is one of many cells that are not dates/)]);
  });

  test("a spreadsheet's count of days among them is named as such", async () => {
    await expect(read(sampleWith({ observed_on: onLine5('40162') }))).rejects.toThrow(
      /line 5.*format the column as dates/,
    );
  });

  test("a whole column of a spreadsheet's counts of days is read as numbers, with a note", async () => {
    const logs = captureLogs();
    expect(await read('paid_on,salary\n45123,45123\n')).toEqual([{ paid_on: 45_123, salary: 45_123 }]);
    expect(logs.warn).toEqual([expect.stringMatching(/"paid_on".*format it as dates/)]);
  });

  test('a day that does not exist is refused', async () => {
    for (const day of ['2009-02-29', '2009-04-31', '2009-13-01', '2009-01-00']) {
      await expect(read(sampleWith({ observed_on: onLine5(day) }))).rejects.toThrow(/line 5.*is not a date/);
    }
    expect(await column(['2008-02-29', '2009-12-31'])).toEqual([days('2008-02-29'), days('2009-12-31')]);
  });
});

describe('columns', () => {
  test('are found in any case, spacing and order', async () => {
    const header = sampleHeader.map((name) => ` ${name.replaceAll('_', ' ').toUpperCase()} `);
    const contents = csvOf([header, ...sampleRows].map((cells) => cells.toReversed()));
    const [first] = await read(contents, { label: 'species', columns: ['body_mass_g'] });
    expect(first).toEqual({ features: { body_mass_g: 4000 }, labels: 'Chinstrap' });
  });

  test('a label that is also among the columns, in another spelling, is not a feature', async () => {
    const [first] = await read(sampleText, { label: 'species', columns: ['Species', 'sex'] });
    expect(first).toEqual({ features: { sex: 'MALE' }, labels: 'Chinstrap' });
  });

  test('an unknown or doubled name is refused, and a missing one is supplied', async () => {
    await expect(read(sampleText, { label: 'specie' })).rejects.toThrow(
      /Did you mean "species"\? The columns are "species", "island"/,
    );
    await expect(read('a,b,a\n1,2,3\n')).rejects.toThrow(/columns 1 and 3 are all called "a"/);
    expect(await read(',a,__proto__\n0,1,2\n')).toEqual([JSON.parse('{"column 1":0,"a":1,"__proto__":2}')]);
  });

  test('JSON Lines may leave keys out and hold lists', async () => {
    const contents = '{"x":1.234}\n\n{"x":null,"tags":["a","b"],"ok":true}\n';
    expect(await read(contents)).toEqual([
      { x: 1.234, tags: [], ok: '' },
      { x: Number.NaN, tags: ['a', 'b'], ok: 'true' },
    ]);
    await expect(read('# Exported\n{"x":1,"y":2}\n')).rejects.toThrow(/line 1: JSON Lines needs/);
    await expect(read('{"x":1}\n{"x":\n')).rejects.toThrow(/line 2: JSON Lines needs one whole object/);
  });

  test('JSON Lines keeps the digits of a long code', async () => {
    const [code, other] = ['12345678901234567891', '12345678901234567892'];
    expect(await read(`{"id": ${code}, "note": "a:${code},"}\n{"note": "\\"", "id":${other}}`)).toEqual([
      { id: code, note: `a:${code},` },
      { id: other, note: '"' },
    ]);
  });

  test('rows past those that were scanned must have the same types', async () => {
    await expect(column(['1', '2', 'three'], { inferRows: 2 })).rejects.toThrow(
      /line 4, column "x": "three" is not a number/,
    );
    await expect(column(['1', '2', '1,234'], { inferRows: 2 })).rejects.toThrow(/line 4.*ambiguous/);
  });
});

describe('what is not a table is refused', () => {
  test.each([
    ['nothing', '', /the file is empty/],
    ['only a header', 'a,b\n', /a header, but no rows/],
    ['zeros', Buffer.alloc(5000), /binary file/],
    ['a cut-off JSON list', '[{"a":1},', /JSON list cannot be read/],
    ['cut-off gzip', gzipSync(sampleText).subarray(0, 300), /cut off or damaged/],
    ['too many columns', `${Array.from({ length: 10_001 }, (_, index) => `c${index}`)}\n`, /limit of 10,000/],
    ['too long a cell', `a,b\n1,${'x'.repeat(1_000_001)}\n`, /line 2, column "b".*limit of 1,000,000/],
    ['a line without end', gzipSync('x'.repeat(17_000_000)), /limit of 16,000,000 bytes/],
  ])('a file with %s is refused', async (_form, contents, message) => {
    await expect(read(contents)).rejects.toThrow(message);
  });

  test('a missing file or a folder is refused', () => {
    expect(() => Dataset.fromCsv('no-such.csv')).toThrow(NotFoundError);
    expect(() => Dataset.fromCsv(scratchFolder())).toThrow(/is a folder/);
  });
});
