// Detects a file's format by its first bytes, whatever its name. The libraries for binary formats are loaded on demand.
import type { TableFile } from '../problems.js';
import type { Layout } from '../records.js';
import { delimitedLayout } from './delimited.js';
import { jsonLayout, looksLikeJson } from './json.js';
import { readHead, readSample } from './text.js';

/** Unsupported formats that may hold a table, with the bytes that they start with. */
const OTHER_FORMATS: readonly (readonly [name: string, ...starts: string[]])[] = [
  ['an Arrow (Feather) file', 'ARROW1\0', 'FEA1\0', '\xff\xff\xff\xff'],
  ['an old Excel workbook (.xls), or one with a password', '\xd0\xcf\x11\xe0'],
  ['an SQLite database', 'SQLite format 3\0'],
  ['an HDF5 file', '\x89HDF'],
  ['an Avro file', 'Obj\x01'],
  ['an ORC file', 'ORC\x11', 'ORC\x08', 'ORC\x0a\x06'],
  ['a NumPy array', '\x93NUMPY'],
  ['a Python pickle', '\x80\x02', '\x80\x03', '\x80\x04', '\x80\x05'],
  ['an R data file', 'RDX2\nX\n', 'RDX3\nX\n', 'X\n\0\0'],
  ['an SPSS file', '$FL2@', '$FL3@'],
  ['a Stata file', '<stata_dta>'],
  ['a SAS file', `${'\0'.repeat(12)}\xc2\xea\x81\x60`],
  ['a PDF document', '%PDF-'],
  ['an XML document', '<?xml '],
  ['a web page', '<!DOCTYPE ', '<!doctype ', '<html>', '<html '],
  ['an image', '\x89PNG', '\xff\xd8\xff'],
  ['a bzip2 archive', 'BZh91AY&SY'],
  ['an xz archive', '\xfd7zXZ'],
  ['a Zstandard archive', '\x28\xb5\x2f\xfd'],
  ['a 7-Zip archive', '7z\xbc\xaf'],
];

export async function findLayout(file: TableFile): Promise<Layout> {
  const head = (await readHead(file)).toString('latin1');
  if (head.startsWith('PK\x03\x04')) return (await import('./workbook.js')).workbookLayout(file);
  // PAR1 may also be the name of a column.
  if (/^PAR1[^\t\n\r -~]/.test(head)) return (await import('./parquet.js')).parquetLayout(file);
  const other = OTHER_FORMATS.find(([, ...starts]) => starts.some((start) => head.startsWith(start)));
  if (other) throw file.otherFormat(other[0]);

  const sample = await readSample(file, looksLikeJson);
  if (sample.trim() === '') throw file.error({}, 'the file is empty.');
  return looksLikeJson(sample) ? jsonLayout(file, sample) : delimitedLayout(file, sample);
}
