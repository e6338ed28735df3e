export { scanTable } from '#platform/data/table-files';
export type { TextValue } from './columns.js';
export { Dataset } from './dataset.js';
export type { InputSource } from './input.js';
export type { MapContext } from './stages/user-map.js';
export { TableError } from './table/problems.js';
export type { Table, TableCell, TableColumn, TableOptions, TableRow } from './table/types.js';
