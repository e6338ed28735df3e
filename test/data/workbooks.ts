// Writes small workbooks for tests.
import AdmZip from 'adm-zip';

const escaped = (text) => text.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
const EXCEL_EPOCH = Date.UTC(1899, 11, 30);

/** A cell is text, a number, a `Date`, `{ hours }` for a time, `{ error }` for a failed formula, or `null`. */
function cellXml(value, address) {
  if (value === null) return '';
  if (typeof value === 'string') return `<c r="${address}" t="inlineStr"><is><t>${escaped(value)}</t></is></c>`;
  if (typeof value === 'number') return `<c r="${address}"><v>${value}</v></c>`;
  if (value.error) return `<c r="${address}" t="e"><f>1/0</f><v>${value.error}</v></c>`;
  const days = value instanceof Date ? (value - EXCEL_EPOCH) / 86_400_000 : value.hours / 24;
  return `<c r="${address}" s="1"><v>${days}</v></c>`;
}

function rowXml(row, index) {
  const cells = row.map((value, column) => cellXml(value, String.fromCharCode(65 + column) + (index + 1)));
  return `<row r="${index + 1}">${cells.join('')}</row>`;
}

export function zipOf(parts) {
  const archive = new AdmZip();
  for (const [name, text] of Object.entries(parts))
    archive.addFile(name, Buffer.from(text)).header.time = new Date(2020, 0);
  return archive.toBuffer();
}

/** A copy of a workbook in which `pattern` is replaced in each part. */
export function edited(workbook, pattern, replacement) {
  const entries = new AdmZip(workbook).getEntries();
  return zipOf(
    Object.fromEntries(entries.map((part) => [part.entryName, String(part.getData()).replace(pattern, replacement)])),
  );
}

/** Each sheet is a list of rows, or their XML. */
export function workbookOf(sheets) {
  const names = Object.keys(sheets);
  const type = 'http://schemas.openxmlformats.org/officeDocument/2006/relationships';
  const entries = names.map((name, id) => `<sheet name="${name}" sheetId="${id + 1}" r:id="r${id}"/>`);
  const links = names.map((_, id) => `<Relationship Id="r${id}" Type="${type}/worksheet" Target="sheet${id}.xml"/>`);
  const contents = Object.values(sheets).map((rows, id) => [
    `xl/sheet${id}.xml`,
    `<worksheet><sheetData>${typeof rows === 'string' ? rows : rows.map(rowXml).join('')}</sheetData></worksheet>`,
  ]);
  return zipOf({
    'xl/workbook.xml': `<workbook xmlns:r="${type}"><sheets>${entries.join('')}</sheets></workbook>`,
    'xl/_rels/workbook.xml.rels': `<Relationships>${links.join('')}</Relationships>`,
    'xl/styles.xml': '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>',
    ...Object.fromEntries(contents),
  });
}
