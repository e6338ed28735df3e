// `hookstep predict`: streams a table through the best export, and writes CSV.
import { once } from 'node:events';
import { stringify } from 'csv-stringify/sync';
import type { TableRow } from '../index.js';
import { loadBestExport, type Prediction } from './best-export.js';
import { FeatureReader } from './examples.js';
import type { EngineFlags, TableFlags } from './flags.js';
import { printable } from './output.js';
import type { Label } from './recipe.js';
import { openTableFor } from './tables.js';

/** A predictor's largest batch. More rows would outlive the garbage collector's nursery, and cost time. */
const ROWS_AT_A_TIME = 256;

type CsvRecord = readonly (string | number)[];

export async function predict(dir: string, data: string, flags: EngineFlags & TableFlags): Promise<void> {
  const { predictor, recipe } = await loadBestExport(dir, flags);
  try {
    const table = await openTableFor(recipe.notation, recipe.features, data, flags);
    const reader = new FeatureReader(recipe.features);
    const { header, toRecord } = formatOf(recipe.label);
    const rows: TableRow[] = [];
    const flush = async () => write((await predictor.predict(rows.splice(0))).map(toRecord));
    await write([header]);
    for await (const row of table) {
      rows.push(reader.prepare(row));
      if (rows.length === ROWS_AT_A_TIME) await flush();
    }
    await flush();
    reader.report();
  } finally {
    predictor.dispose();
  }
}

/** Only the digits that tell this float32 from its neighbours. Nine always do. */
function shortest(value: number): number {
  for (let digits = 7; digits < 9; digits++) {
    const candidate = Number(value.toPrecision(digits));
    if (Math.fround(candidate) === value) return candidate;
  }
  return Number(value.toPrecision(9));
}

function formatOf(label: Label): { header: CsvRecord; toRecord(prediction: Prediction): CsvRecord } {
  if (label.kind === 'numeric') {
    return { header: ['prediction'], toRecord: ({ predictions }) => predictions!.map(shortest) };
  }
  const names = label.vocabulary.map(printable);
  // As a number, the class -1 is not mistaken for a formula.
  const cells = label.cells === 'number' ? names.map(Number) : names;
  return {
    header: ['prediction', ...names.map((name) => `probability_${name}`)],
    toRecord: ({ classId, probabilities }) => [cells[classId!]!, ...probabilities!.map(shortest)],
  };
}

async function write(records: CsvRecord[]): Promise<void> {
  // Quotes keep a cell whole in spreadsheets that split at semicolons and tabs too.
  const csv = stringify(records, { escape_formulas: true, quoted_match: /[;\t]/ });
  if (!process.stdout.write(csv)) await once(process.stdout, 'drain');
}
