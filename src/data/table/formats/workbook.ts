// Excel workbooks, through read-excel-file. That library trusts its input, so the archive is checked before it gets it.
import { readFile } from 'node:fs/promises';
import AdmZip from 'adm-zip';
import readWorkbook from 'read-excel-file/node';
import { describeValue, didYouMean, listNames } from '../../../runtime/wording.js';
import { MS_PER_DAY } from '../dates.js';
import { looseKey } from '../header.js';
import type { TableFile } from '../problems.js';
import { checkUnpackedSize, type Layout } from '../records.js';
import { cellOf } from '../values.js';
import { gridLayout } from './typed-rows.js';

interface Sheet {
  readonly sheet: string;
  readonly data: readonly (readonly unknown[])[];
}

/** Other formats that are ZIP archives, by a file that they hold. */
const OTHER_ARCHIVES: Readonly<Record<string, string>> = {
  'xl/workbook.bin': 'a binary Excel workbook (.xlsb)',
  'content.xml': 'an OpenDocument file, such as .ods',
  'Index/Document.iwa': 'an Apple Numbers or Pages document',
  'word/document.xml': 'a Word document',
};
/** The library fills a sheet's whole rectangle, at this many bytes for each cell and each row. */
const BYTES_FOR = { cell: 8, row: 40 };
const NOT_COMPRESSED = 0;

export async function workbookLayout(file: TableFile): Promise<Layout> {
  try {
    const bytes = await readFile(file.path);
    const { data } = chooseSheet(file, await readWorkbook(checkedCopy(file, bytes)));
    // Any number of cells may refer to one long shared string.
    let textLength = 0;
    for (const row of data) for (const value of row) if (typeof value === 'string') textLength += value.length;
    checkUnpackedSize(file, bytes.length, textLength);
    return gridLayout(file, data, (value) => (value instanceof Date ? dateCell(value) : cellOf(value)));
  } catch (error) {
    throw file.unreadable('workbook', error);
  }
}

/** An archive of the workbook's XML parts, which have matched their checksums and are within the limit. */
function checkedCopy(file: TableFile, bytes: Buffer): Buffer {
  const archive = new AdmZip(bytes);
  if (!archive.getEntry('xl/workbook.xml')) {
    const [, format = 'a ZIP archive'] = Object.entries(OTHER_ARCHIVES).find(([part]) => archive.getEntry(part)) ?? [];
    throw file.otherFormat(format);
  }
  const parts = archive
    .getEntries()
    .filter(({ entryName, header }) => /\.(xml|rels)$/.test(entryName) && header.size > 0);
  // A part is never unpacked past the size that it declares.
  checkUnpackedSize(
    file,
    bytes.length,
    parts.reduce((sum, { header }) => sum + header.size, 0),
  );

  const copy = new AdmZip();
  let gridBytes = 0;
  for (const part of parts) {
    // The library reads a failed formula, such as #DIV/0!, as an empty cell. As text, it is reported as in CSV.
    const xml = part
      .getData()
      .toString()
      .replace(/(<(?:\w+:)?c\s[^<>]{0,200}?\bt=["'])e(?=["'])/g, '$1str');
    gridBytes += bytesOfGrid(xml);
    checkUnpackedSize(file, bytes.length, gridBytes);
    copy.addFile(part.entryName, Buffer.from(xml)).header.method = NOT_COMPRESSED;
  }
  return copy.toBuffer();
}

/** What the rectangle from A1 to a sheet's furthest cells would take in memory. Cells without content add no width. */
function bytesOfGrid(xml: string): number {
  let [rows, columns] = [0, 0];
  for (const [, letters = '', row, slash] of xml.matchAll(/\sr=["']([A-Z]*)(\d+)["'][^<>]{0,200}?(\/?)>/g)) {
    rows = Math.max(rows, Number(row));
    if (!slash)
      columns = Math.max(
        columns,
        [...letters].reduce((sum, letter) => 26 * sum + letter.charCodeAt(0) - 64, 0),
      );
  }
  return rows * (BYTES_FOR.row + columns * BYTES_FOR.cell);
}

function chooseSheet(file: TableFile, sheets: readonly Sheet[]): Sheet {
  const filled = sheets.filter(({ data }) => data.some((row) => row.some((value) => value !== null)));
  const names = filled.map(({ sheet }) => sheet);
  const wanted = file.options.sheet ?? names[0];
  if (wanted === undefined || filled.length === 0) throw file.error({}, 'the workbook is empty.');
  const chosen = filled[names.indexOf(wanted)] ?? filled.find(({ sheet }) => looseKey(sheet) === looseKey(wanted));
  if (!chosen) {
    const known = `${didYouMean(wanted, names)} The sheets with data are ${listNames(names)}.`;
    throw file.error({}, `there is no sheet ${describeValue(wanted)} with data.${known}`);
  }
  if (!file.options.sheet && filled.length > 1) {
    file.note(
      {},
      (option) =>
        `the sheet ${describeValue(wanted)} is read, and not ${listNames(names.slice(1))}. ` +
        `Name another as in ${option({ sheet: names[1]! })}.`,
    );
  }
  return chosen;
}

/** Excel counts days from here, and keeps a time or a duration as a count of days too. */
const EXCEL_EPOCH = Date.UTC(1899, 11, 30);
/** Excel's calendar is wrong before March 1900, so a smaller count is not meant as a date. */
const FIRST_REAL_DAY = 61;

function dateCell(date: Date): string {
  // The library rounds down, so a whole second may come a millisecond short.
  const time = date.getTime() + (date.getUTCMilliseconds() === 999 ? 1 : 0);
  const elapsed = time - EXCEL_EPOCH;
  if (elapsed < 0 || elapsed >= FIRST_REAL_DAY * MS_PER_DAY) return cellOf(new Date(time));
  return Math.floor(elapsed / 3_600_000) + new Date(elapsed).toISOString().slice(13, -1).replace('.000', '');
}
