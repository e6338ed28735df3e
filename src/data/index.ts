export { scanTable } from '#platform/data/table-files';
export type { TextValue } from './columns.js';
export { Dataset, type ShuffleOptions } from './dataset.js';
export type { InputSource } from './input.js';
export type { BatchOptions } from './stack.js';
export { TableError } from './table/problems.js';
export type { CsvOptions, Table, TableCell, TableColumn, TableOptions, TableRow } from './table/types.js';
