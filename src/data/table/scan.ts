// The first reading of a table, which learns its types and refuses what is ambiguous.
import { Header } from './header.js';
import { inferType } from './infer.js';
import { findLayout, type Layout } from './layout.js';
import { type ProfiledColumn, settleNotation } from './notation.js';
import type { TableFile } from './problems.js';
import { ColumnProfile } from './profile.js';
import { RowReader } from './rows.js';
import { ScannedTable, type Survey } from './scanned-table.js';
import { SummaryRowWatch } from './summary-rows.js';

const DEFAULT_INFER_ROWS = 100_000;

export async function scan(file: TableFile): Promise<ScannedTable> {
  const survey = await surveyRows(file, await findLayout(file));
  const { layout, profiles, rowCount } = survey;
  if (rowCount === 0) throw file.error({}, 'there is a header, but no rows of data.');
  const nameOfUnnamed = (index: number) => (profiles[index]!.filledCount > 0 ? `column ${index + 1}` : '');
  const names = layout.names.map((name, index) => name || nameOfUnnamed(index));
  const header = new Header(file, names);
  return new ScannedTable(survey, header, settleNotation(file, chooseColumns(survey, header), layout.delimiter));
}

async function surveyRows(file: TableFile, layout: Layout): Promise<Survey> {
  const { inferRows = DEFAULT_INFER_ROWS } = file.options;
  const rows = new RowReader(file, layout);
  const summaryRows = new SummaryRowWatch(file, layout.names);
  const profiles: ColumnProfile[] = [];
  let rowCount = 0;
  let isWhole = true;

  for await (const chunk of rows.read()) {
    while (profiles.length < layout.names.length) profiles.push(new ColumnProfile());
    for (const row of chunk.slice(0, inferRows - rowCount)) {
      const numbers = profiles.map((profile, index) => profile.add(row.cells[index] ?? '', row.line));
      summaryRows.add(row, numbers);
    }
    isWhole = rowCount + chunk.length <= inferRows;
    rowCount = Math.min(rowCount + chunk.length, inferRows);
    if (!isWhole) break;
  }
  summaryRows.check(isWhole);
  rows.report();
  return { file, layout, rows, summaryRows, profiles, rowCount };
}

function chooseColumns({ file, layout, profiles }: Survey, header: Header): ProfiledColumn[] {
  const { columns, ignore = [], types = {} } = file.options;
  const ignored = new Set(ignore.flatMap((name) => header.findAll(name)));
  const declaredTypes = new Map(Object.entries(types).map(([name, type]) => [header.find(name), type]));
  const names = columns ?? header.names.filter((name, index) => name !== '' && !ignored.has(index));
  // By place, so that a column which is named in two spellings is read once.
  return [...new Map(names.map((name) => [header.find(name), name]))]
    .filter(([index]) => !ignored.has(index))
    .map(([index, name]) => {
      const profile = profiles[index]!;
      const type = declaredTypes.get(index) ?? inferType(file, name, profile, layout.delimiter === undefined);
      return { name, index, profile, type, isDeclared: declaredTypes.has(index) };
    });
}
