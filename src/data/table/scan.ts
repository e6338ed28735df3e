// The first pass over a table, which infers the column types and throws if the table is ambiguous.
import { describeValue } from '../../runtime/wording.js';
import { findLayout } from './formats/index.js';
import { Header } from './header.js';
import { inferType } from './infer.js';
import { JoinedTable } from './joined-table.js';
import { settleNotation } from './notation.js';
import { unitsAgree } from './numbers.js';
import type { TableFile } from './problems.js';
import { ColumnProfile } from './profile.js';
import { RowReader } from './rows.js';
import { ScannedTable, type Survey } from './scanned-table.js';
import { SummaryRowDetector } from './summary-rows.js';
import type { CellType } from './types.js';

const DEFAULT_INFER_ROWS = 100_000;

export type OpenTable = ScannedTable | JoinedTable;

/** Scans the files of one table. Each has its own format and notation, but they share column names and types. */
export async function scan(files: readonly TableFile[]): Promise<OpenTable> {
  const surveys: Survey[] = [];
  for (const file of files) surveys.push(await surveyRows(file));
  const columns = chooseColumns(surveys);
  const [first, ...others] = surveys.map((survey) => {
    const { file, header, profiles, layout } = survey;
    const profiled = columns.map((column) => {
      const index = header.find(column.name);
      return { ...column, index, profile: profiles[index]! };
    });
    return new ScannedTable(survey, settleNotation(file, profiled, layout.delimiter));
  });
  if (others.length === 0) return first!;
  const joined = new JoinedTable([first!, ...others]);
  for (const [index, part] of [first!, ...others].entries()) checkUnits(files[index]!, part, joined);
  return joined;
}

async function surveyRows(file: TableFile): Promise<Survey> {
  const { inferRows = DEFAULT_INFER_ROWS } = file.options;
  const layout = await findLayout(file);
  const rows = new RowReader(file, layout);
  const summaryRows = new SummaryRowDetector(file, layout.names);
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
  if (rowCount === 0)
    throw file.error({}, `there ${layout.hasHeaderRow ? 'is a header, but' : 'are'} no rows of data.`);
  const nameOfUnnamed = (index: number) => (profiles[index]!.filledCount > 0 ? `column ${index + 1}` : '');
  const header = new Header(
    file,
    layout.names.map((name, index) => name || nameOfUnnamed(index)),
  );
  return { file, layout, header, rows, summaryRows, profiles, rowCount };
}

function chooseColumns(surveys: readonly Survey[]): { name: string; type: CellType; isDeclared: boolean }[] {
  const { file, header } = surveys[0]!;
  const { columns, ignore = [], types = {} } = file.options;
  const ignored = new Set(ignore.flatMap((name) => header.findAll(name)));
  const declaredTypes = new Map(Object.entries(types).map(([name, type]) => [header.find(name), type]));
  const names = columns ?? header.names.filter((name, index) => name !== '' && !ignored.has(index));
  // A column that only a later file has would be lost, so `findAll` throws for it.
  const laterNames = columns ? [] : surveys.slice(1).flatMap((other) => other.header.names.filter(Boolean));
  for (const name of laterNames) header.findAll(name);
  // The map is keyed by index, so that a column that is named in two spellings is read once.
  return [...new Map(names.map((name) => [header.find(name), name]))]
    .filter(([index]) => !ignored.has(index))
    .map(([index, name]) => ({
      name,
      type: declaredTypes.get(index) ?? typeIn(surveys, name),
      isDeclared: declaredTypes.has(index),
    }));
}

/** The file with the most values decides a column's type, unless another shows that its numbers are codes. */
function typeIn(surveys: readonly Survey[], name: string): CellType {
  const candidates = surveys
    .map(({ file, layout, header, profiles }) => ({ file, layout, profile: profiles[header.find(name)]! }))
    .sort((a, b) => b.profile.valueCount - a.profile.valueCount);
  const { file, layout, profile } = candidates.find((each) => each.profile.codes.count > 0) ?? candidates[0]!;
  return inferType(file, name, profile, !layout.hasHeaderRow);
}

function checkUnits(file: TableFile, part: ScannedTable, whole: JoinedTable): void {
  for (const [index, { name, unit, missingCount }] of part.columns.entries()) {
    const usual = whole.columns[index]!.unit;
    if (missingCount === part.rowCount || unitsAgree(usual, unit)) continue;
    throw file.error(
      { column: name },
      `its numbers are not in ${describeValue(usual)}, as another file's are. Use one unit.`,
    );
  }
}
