export { scanTable } from '#platform/data/table-files';
export type { TextValue } from './columns.js';
export { Dataset, type ShuffleOptions } from './dataset.js';
export type { InputSource } from './input.js';
export type { BatchOptions, Padding } from './stack.js';
export { TableError } from './table/problems.js';
export type { Cell, CellType, CsvOptions, Table, TableColumn, TableOptions, TableRow } from './table/types.js';
