// `hookstep predict`: streams a table through the best export, and writes CSV.
import { once } from 'node:events';
import { stringify } from 'csv-stringify/sync';
import { shortestFloat32 } from '../data/table/numbers.js';
import type { TableRow } from '../index.js';
import { loadBestExport, type Prediction } from './best-export.js';
import { ColumnCheck } from './examples.js';
import { UsageError } from './exit-status.js';
import type { PredictFlags } from './flags.js';
import { printable, quoted } from './output.js';
import type { Label } from './recipe.js';
import { columnNamesIn, openTableFor, withFiles } from './tables.js';

/** A predictor's largest batch. More rows would outlive the garbage collector's nursery, and cost time. */
const ROWS_AT_A_TIME = 256;

export async function predict(dir: string, data: readonly string[], flags: PredictFlags): Promise<void> {
  const { predictor, recipe } = await loadBestExport(dir, flags);
  const { header, toRecord } = formatOf(recipe.label);
  const checks = recipe.features.map((feature) => new ColumnCheck(feature));
  const waiting: [row: TableRow, kept: string[]][] = [];
  const flush = async () => {
    const taken = waiting.splice(0);
    const predictions = await predictor.predict(taken.map(([row]) => row));
    await write(predictions.map((prediction, index) => [...taken[index]![1], ...toRecord(prediction)]));
  };

  await withFiles(data, async (files) => {
    const table = await openTableFor(recipe.notation, recipe.features, files, flags, 'keep');
    const kept = columnNamesIn(flags.keep ?? [], table.header);
    const clash = kept.find((name) => header.includes(name));
    if (clash) throw new UsageError(`--keep cannot carry ${quoted(clash)}, as the output has a column of that name.`);
    const rows = table.withText(kept);
    await write([[...kept, ...header]]);
    for await (const [row, texts] of rows) {
      for (const check of checks) row[check.column.name] = check.cellOf(row);
      if (waiting.push([row, texts]) === ROWS_AT_A_TIME) await flush();
    }
    await flush();
  }).finally(() => predictor.dispose());
  for (const check of checks) check.reportAsFeature();
}

function formatOf(label: Label): { header: string[]; toRecord(prediction: Prediction): string[] } {
  const digitsOf = (value: number) => String(shortestFloat32(value));
  if (label.kind === 'numeric') {
    return { header: ['prediction'], toRecord: ({ predictions }) => predictions!.map(digitsOf) };
  }
  return {
    header: ['prediction', ...label.vocabulary.map((name) => `probability_${name}`)],
    toRecord: ({ classId, probabilities }) => [label.vocabulary[classId!]!, ...probabilities!.map(digitsOf)],
  };
}

const SIGNED_NUMBER = /^[-+][\d.,]+(?:e[-+]?\d+)?%?$/i;

async function write(records: readonly (readonly string[])[]): Promise<void> {
  const csv = stringify(records as string[][], {
    // A negative number starts like a formula, but must not be escaped.
    cast: { string: (cell) => ({ value: printable(cell), escape_formulas: !SIGNED_NUMBER.test(cell) }) },
    // Quotes keep a cell whole in spreadsheets that split at semicolons and tabs too.
    quoted_match: /[;\t]/,
  });
  if (!process.stdout.write(csv)) await once(process.stdout, 'drain');
}
