// Reads back the summaries that a folder's event files hold, as TensorBoard would show them.
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { listFolder, readFileNow } from '#platform/sinks/log-files';
import { EVENT, FRAME, HYPERPARAMETERS_TAG, maskedCrc, SESSION_LOG, SUMMARY, type Summary, VALUE } from './events.js';

/** The numbers of a message's fields, each with its value: a number, or the bytes of a string or a message. */
function fieldsOf(message: Uint8Array): [field: number, value: number | Uint8Array][] {
  const fields: [number, number | Uint8Array][] = [];
  for (const reader = new BinaryReader(message); reader.pos < reader.len; ) {
    const [field, type] = reader.tag();
    if (type === WireType.Varint) fields.push([field, Number(reader.int64())]);
    else if (type === WireType.Bit64) fields.push([field, reader.double()]);
    else if (type === WireType.LengthDelimited) fields.push([field, reader.bytes()]);
    else reader.skip(type);
  }
  return fields;
}

/** Every value that is reached by following `path`, a list of field numbers, into nested messages. */
export function valuesAt<Value extends number | Uint8Array>(message: Uint8Array, ...path: number[]): Value[] {
  const [first, ...rest] = path;
  const values = fieldsOf(message).flatMap(([field, value]) => (field === first ? [value] : []));
  return rest.length === 0 ? (values as Value[]) : values.flatMap((inner) => valuesAt(inner as Uint8Array, ...rest));
}

export function textAt(message: Uint8Array, field: number): string {
  return new TextDecoder().decode(valuesAt<Uint8Array>(message, field)[0]);
}

/** The events of a file, up to the first that is torn or damaged. */
export function eventsIn(path: string): Uint8Array[] {
  const bytes = readFileNow(path);
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const events: Uint8Array[] = [];
  for (let start = FRAME.headerBytes; start <= bytes.length; ) {
    const end = start + Number(view.getBigUint64(start - FRAME.headerBytes, true));
    const event = bytes.subarray(start, end);
    if (end + FRAME.footerBytes > bytes.length || view.getUint32(end, true) !== maskedCrc(event)) break;
    events.push(event);
    start = end + FRAME.footerBytes + FRAME.headerBytes;
  }
  return events;
}

/** In the order in which TensorBoard reads them. */
export function eventFilesIn(folder: string): string[] {
  return listFolder(folder)
    .filter((name) => name.startsWith('events.out.tfevents.'))
    .sort();
}

/**
 * The summaries of `firstStep` and later that no restart has superseded, oldest first. The folder's steps must not go
 * down between restarts, so that only the newest files need to be read.
 */
export function summariesFrom(folder: string, firstStep: number): Summary[] {
  const found: Summary[] = [];
  let supersededFrom = Number.POSITIVE_INFINITY;
  for (const name of eventFilesIn(folder).reverse()) {
    for (const event of eventsIn(`${folder}/${name}`).reverse()) {
      const [step = 0] = valuesAt<number>(event, EVENT.step);
      if (valuesAt(event, EVENT.sessionLog, SESSION_LOG.status)[0] === SESSION_LOG.START) {
        supersededFrom = Math.min(supersededFrom, step);
      }
      const values = valuesAt<Uint8Array>(event, EVENT.summary, SUMMARY.value)
        .map((bytes) => ({ tag: textAt(bytes, VALUE.tag), bytes }))
        .filter(({ tag }) => tag !== HYPERPARAMETERS_TAG);
      const stands = values.length > 0 && step < supersededFrom;
      if (supersededFrom <= firstStep || (stands && step < firstStep)) return found.reverse();
      if (stands) found.push({ step, values, wallTime: valuesAt<number>(event, EVENT.wallTime)[0] });
    }
  }
  return found.reverse();
}
