// Divides the rows between training and evaluation.
import { Dataset } from '../../index.js';
import { UsageError } from '../exit-status.js';
import { counted } from '../output.js';
import type { Recipe } from '../recipe.js';
import { countCategories, hasCategories, type LoadedColumn } from './loaded-table.js';

const DEFAULT_FRACTION = 0.15;
/** More held-out rows than this would only make each evaluation slower. */
const MOST_HELD_OUT_BY_DEFAULT = 20_000;

export interface Split {
  readonly trainRows: Int32Array;
  readonly heldOutRows: Int32Array;
}

export const defaultFraction = (rowCount: number): number =>
  Math.min(DEFAULT_FRACTION, MOST_HELD_OUT_BY_DEFAULT / rowCount);

/** Holds out a random share of each class, and leaves every class a row to train on. Both parts are in random order. */
export async function splitRows(
  label: LoadedColumn,
  fraction: number,
  seed: number,
  version: Recipe['version'],
): Promise<Split> {
  const { length } = label.values;
  const rows = new Int32Array(length).map((_, row) => row);
  const [shuffled] = await Dataset.fromArrays(rows).shuffle({ seed }).batch(length).toArray();
  const order = shuffled!.data as Int32Array;

  const sizes = hasCategories(label) ? countCategories(label) : Int32Array.of(length);
  // An AUC needs a held-out row of each of its two classes. Version 1 did not ensure that.
  const fewest = fraction > 0 && version > 1 && sizes.filter(Boolean).length === 2 ? 1 : 0;
  const quotas = sizes.map((size) => Math.max(0, Math.min(Math.max(Math.round(size * fraction), fewest), size - 1)));
  if (fraction > 0 && !quotas.some(Boolean)) {
    const largest = sizes.indexOf(Math.max(...sizes));
    if (sizes[largest]! < 2) {
      throw new UsageError(`With ${counted(length, 'row')} there is none to hold out. Add rows, or pass --eval-data.`);
    }
    quotas[largest] = 1;
  }
  const isHeldOut = order.map((row) => {
    const group = hasCategories(label) ? label.values[row]! : 0;
    if (quotas[group] === 0) return 0;
    quotas[group]!--;
    return 1;
  });
  return {
    trainRows: order.filter((_, index) => !isHeldOut[index]),
    heldOutRows: order.filter((_, index) => isHeldOut[index]),
  };
}
