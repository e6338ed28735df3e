// The command line's exports read a table's cells through a row format. An ONNX model takes values that are already
// parsed, so only the arithmetic of that format is left to express.
import type { RowFormat } from '../../data/table/row-format.js';
import { type Builder, cannotExpress } from './builder.js';
import type { Feature } from './columns.js';
import type { DataType } from './schema.js';

/** The type of the model's input for the column `key`, and the feature that the graph makes of that input. */
export function translateCell(
  onnx: Builder,
  { columns, notation }: RowFormat,
  key: string | undefined,
  input: Feature,
): { readonly dtype: DataType; readonly feature: Feature } {
  const column = columns.find(({ name }) => name === key);
  if (column?.kind === 'words') {
    const what = `the splitting of the free text in ${JSON.stringify(key)} into words`;
    throw cannotExpress(what, 'Train without that column, with --ignore.');
  }
  if (column?.kind !== 'numeric') return { dtype: input.dtype, feature: input };

  // A column has an origin because float32 cannot tell its values apart.
  const dtype = column.origin === undefined ? 'float32' : 'float64';
  const number = (value: number) => onnx.scalar(dtype, value);
  let { tensor } = input;
  const gapCodes = column.cells === 'number' ? notation.missing.filter((text) => String(Number(text)) === text) : [];
  for (const code of gapCodes) {
    tensor = onnx.where(onnx.op('Equal', [tensor, number(Number(code))]), number(Number.NaN), tensor);
  }
  if (column.origin !== undefined) tensor = onnx.cast(onnx.op('Sub', [tensor, number(column.origin)]), 'float32');
  return { dtype, feature: { ...input, tensor } };
}
