// Reads Excel workbooks through read-excel-file. That library trusts its input, so the archive is checked first.
import { readFile } from 'node:fs/promises';
import AdmZip from 'adm-zip';
import readWorkbook from 'read-excel-file/node';
import { describeValue, didYouMean, listNames } from '../../../runtime/wording.js';
import { MS_PER_DAY } from '../dates.js';
import { looseKey } from '../header.js';
import type { TableFile } from '../problems.js';
import { checkUnpackedSize, type Layout } from '../records.js';
import { cellOf, clockCell } from '../values.js';
import { gridLayout } from './typed-rows.js';

interface Sheet {
  readonly sheet: string;
  readonly data: unknown[][];
}

/** The XML of a workbook's parts, by their paths in the archive. */
type Parts = ReadonlyMap<string, string>;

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
const WORKBOOK = 'xl/workbook.xml';
/** The type attribute of a cell whose formula failed. */
const ERROR_TYPE = /(<(?:\w+:)?c\s[^<>]{0,200}?\bt=["'])e(?=["'])/g;
/** A formula that was never calculated, as openpyxl writes it. One whose value is an empty text has the type `str`. */
const UNCALCULATED =
  /<c (?![^<>]{0,200}\bt=["']str)[^<>]{0,200}><f\b[^<>]{0,200}>(?:[^<>]*<\/f>)?(?:<v ?\/>|<v><\/v>)?<\/c>/;

export async function workbookLayout(file: TableFile): Promise<Layout> {
  try {
    const bytes = await readFile(file.path);
    const parts = checkedParts(file, bytes);
    const details = sheetDetailsIn(parts);
    const isHidden = (name: string) => details.get(name)?.isHidden ?? false;
    const { sheet, data } = chooseSheet(file, (await readWorkbook(archiveOf(parts))) as Sheet[], isHidden);
    const xml = details.get(sheet)?.xml ?? '';
    fillMergedCells(file, data, xml, bytes.length);
    warnOfUncalculated(file, xml);
    // Any number of cells may refer to one long shared string.
    let textLength = 0;
    for (const row of data) for (const value of row) if (typeof value === 'string') textLength += value.length;
    checkUnpackedSize(file, bytes.length, textLength);
    const epoch = /\bdate1904=["'](?:1|true)/.test(parts.get(WORKBOOK) ?? '') ? MAC_EPOCH : EXCEL_EPOCH;
    return gridLayout(file, data, (value) => (value instanceof Date ? dateCell(value, epoch) : cellOf(value)));
  } catch (error) {
    throw file.unreadable('workbook', error);
  }
}

/** Unpacks the workbook's XML parts. Throws unless they match their checksums and are within the limit. */
function checkedParts(file: TableFile, bytes: Buffer): Parts {
  const archive = new AdmZip(bytes);
  if (!archive.getEntry(WORKBOOK)) {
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

  const checked = new Map<string, string>();
  let gridBytes = 0;
  for (const part of parts) {
    // The library reads a failed formula, such as #DIV/0!, as an empty cell. As text, it is reported as in CSV.
    const xml = part.getData().toString().replace(ERROR_TYPE, '$1str');
    gridBytes += bytesOfGrid(xml);
    checkUnpackedSize(file, bytes.length, gridBytes);
    checked.set(part.entryName, xml);
  }
  return checked;
}

function archiveOf(parts: Parts): Buffer {
  const archive = new AdmZip();
  for (const [path, xml] of parts) archive.addFile(path, Buffer.from(xml)).header.method = NOT_COMPRESSED;
  return archive.toBuffer();
}

/** Returns the attributes of each element of this name, without their namespace prefixes. */
function elementsIn(xml: string | undefined, name: string): Record<string, string | undefined>[] {
  return Array.from(xml?.matchAll(new RegExp(`<(?:\\w+:)?${name}\\s[^<>]{0,1000}>`, 'g')) ?? [], ([tag]) =>
    Object.fromEntries(Array.from(tag.matchAll(/(\w+)=(["'])(.*?)\2/g), ([, key, , value]) => [key, value])),
  );
}

const XML_ENTITIES: Readonly<Record<string, string>> = { amp: '&', lt: '<', gt: '>', quot: '"', apos: "'" };

/** Finds what the library does not report about each sheet, by the sheet's name. */
function sheetDetailsIn(parts: Parts): Map<string, { readonly isHidden: boolean; readonly xml: string }> {
  const links = elementsIn(parts.get('xl/_rels/workbook.xml.rels'), 'Relationship');
  const targets = new Map(
    links.map(({ Id, Target = '' }) => [Id, Target.startsWith('/') ? Target.slice(1) : `xl/${Target}`]),
  );
  return new Map(
    elementsIn(parts.get(WORKBOOK), 'sheet').map(({ name = '', id, state = 'visible' }) => [
      name.replace(/&(\w+);/g, (entity, key: string) => XML_ENTITIES[key] ?? entity),
      { isHidden: state !== 'visible', xml: parts.get(targets.get(id) ?? '') ?? '' },
    ]),
  );
}

const columnNumberOf = (letters: string): number =>
  [...letters].reduce((sum, letter) => 26 * sum + letter.charCodeAt(0) - 64, 0);

/** A cell that is merged over several rows belongs to all of them, but is stored only in the first. */
function fillMergedCells(file: TableFile, data: unknown[][], xml: string, packedBytes: number): void {
  let filledCount = 0;
  for (const { ref = '' } of elementsIn(xml, 'mergeCell')) {
    const [, letters = '', firstRow, lastRow] = /^([A-Z]+)(\d+):[A-Z]+(\d+)$/.exec(ref) ?? [];
    const column = columnNumberOf(letters) - 1;
    const value = data[Number(firstRow) - 1]?.[column] ?? null;
    if (value === null) continue;
    const rows = data.slice(Number(firstRow), Number(lastRow));
    for (const row of rows) row[column] ??= value;
    // Ranges overlap only in a damaged file, and could then take hours to fill.
    filledCount += rows.length;
    checkUnpackedSize(file, packedBytes, filledCount * BYTES_FOR.cell);
  }
}

function warnOfUncalculated(file: TableFile, xml: string): void {
  const [{ r: address } = {}] = elementsIn(UNCALCULATED.exec(xml)?.[0], 'c');
  if (!address) return;
  file.note(
    {},
    `formulas such as that in ${address} have no saved value, and are read as gaps. ` +
      'Open the workbook in a spreadsheet, and save it again.',
  );
}

/** The memory needed for the rectangle from A1 to a sheet's furthest cells. Cells without content add no width. */
function bytesOfGrid(xml: string): number {
  let [rows, columns] = [0, 0];
  for (const [, letters = '', row, slash] of xml.matchAll(/\sr=["']([A-Z]*)(\d+)["'][^<>]{0,200}?(\/?)>/g)) {
    rows = Math.max(rows, Number(row));
    if (!slash) columns = Math.max(columns, columnNumberOf(letters));
  }
  return rows * (BYTES_FOR.row + columns * BYTES_FOR.cell);
}

function chooseSheet(file: TableFile, sheets: readonly Sheet[], isHidden: (name: string) => boolean): Sheet {
  const filled = sheets.filter(({ data }) => data.some((row) => row.some((value) => value !== null)));
  const names = filled.map(({ sheet }) => sheet);
  const [first = names[0], ...others] = names.filter((name) => !isHidden(name));
  const wanted = file.options.sheet ?? first;
  if (wanted === undefined || filled.length === 0) throw file.error({}, 'the workbook is empty.');
  const chosen = filled[names.indexOf(wanted)] ?? filled.find(({ sheet }) => looseKey(sheet) === looseKey(wanted));
  if (!chosen) {
    const known = `${didYouMean(wanted, names)} The sheets with data are ${listNames(names)}.`;
    throw file.error({}, `there is no sheet ${describeValue(wanted)} with data.${known}`);
  }
  if (!file.options.sheet && others.length > 0) {
    file.note(
      {},
      (option) =>
        `the sheet ${describeValue(wanted)} is read, and not ${listNames(others)}. ` +
        `Name another as in ${option({ sheet: others[0]! })}.`,
    );
  }
  return chosen;
}

/** Excel counts days from here, and keeps a time or a duration as a count of days too. */
const EXCEL_EPOCH = Date.UTC(1899, 11, 30);
/** A workbook with the `date1904` setting, as from older Macs, counts from here instead. */
const MAC_EPOCH = Date.UTC(1904, 0, 1);
/** Excel's calendar is wrong before March 1900, so a smaller count is not meant as a date. */
const FIRST_REAL_DAY = 61;

function dateCell(date: Date, epoch: number): string {
  // The library rounds down, so a whole second may come a millisecond short.
  const time = date.getTime() + (date.getUTCMilliseconds() === 999 ? 1 : 0);
  const elapsed = time - epoch;
  if (elapsed < 0 || elapsed >= FIRST_REAL_DAY * MS_PER_DAY) return cellOf(new Date(time));
  return clockCell(elapsed);
}
