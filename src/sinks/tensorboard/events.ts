// TensorBoard's records, as bytes. The numbers are the fields of TensorFlow's event.proto and summary.proto.
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import crc32c from 'crc-32/crc32c.js';
import { systemClock } from '../../runtime/clock.js';
import type { EncodedImages } from '../images.js';
import type { LoggedOp } from '../sink.js';
import type { ParamValue } from '../writer.js';
import type { Histogram } from './histogram.js';

/** Writes one field of a message. */
type Field = (writer: BinaryWriter) => unknown;

const varint =
  (id: number, value: number): Field =>
  (writer) =>
    writer.tag(id, WireType.Varint).int64(value);
const float =
  (id: number, value: number): Field =>
  (writer) =>
    writer.tag(id, WireType.Bit32).float(Math.fround(value));
const double =
  (id: number, value: number): Field =>
  (writer) =>
    writer.tag(id, WireType.Bit64).double(value);
const string =
  (id: number, value: string): Field =>
  (writer) =>
    writer.tag(id, WireType.LengthDelimited).string(value);

const bytes =
  (id: number, value: Uint8Array): Field =>
  (writer) =>
    writer.tag(id, WireType.LengthDelimited).bytes(value);

const message =
  (id: number, fields: readonly Field[]): Field =>
  (writer) => {
    writer.tag(id, WireType.LengthDelimited).fork();
    for (const field of fields) field(writer);
    writer.join();
  };

const packedDoubles = (id: number, values: readonly number[]): Field =>
  message(
    id,
    values.map((value) => (writer) => writer.double(value)),
  );

const DT_FLOAT = 1;
const DT_STRING = 7;
const SESSION_START = 1;

function maskedCrc(bytes: Uint8Array): number {
  const crc = crc32c.buf(bytes);
  return (((crc >>> 15) | (crc << 17)) + 0xa282ead8) >>> 0;
}

/** An Event in a TFRecord frame: its length, then itself, each followed by a checksum. */
function record(step: number, content: Field): Uint8Array {
  const writer = new BinaryWriter();
  for (const field of [double(1, systemClock.now()), varint(2, step), content]) field(writer);
  const event = writer.finish();
  const framed = new Uint8Array(event.length + 16);
  const view = new DataView(framed.buffer);
  view.setBigUint64(0, BigInt(event.length), true);
  view.setUint32(8, maskedCrc(framed.subarray(0, 8)), true);
  framed.set(event, 12);
  view.setUint32(12 + event.length, maskedCrc(event), true);
  return framed;
}

const summary = (step: number, values: readonly (readonly Field[])[]): Uint8Array =>
  record(
    step,
    message(
      5,
      values.map((fields) => message(1, fields)),
    ),
  );

const pluginData = (plugin: string, content: readonly Field[] = []): Field =>
  message(9, [message(1, [string(1, plugin), message(2, content)])]);

export const versionRecord = (): Uint8Array => record(0, string(3, 'brain.Event:2'));

/** Tells the reader to forget what it has for `step` and later. */
export const startRecord = (step: number): Uint8Array => record(step, message(7, [varint(1, SESSION_START)]));

export function scalarsRecord(step: number, points: readonly (readonly [string, number])[]): Uint8Array {
  return summary(
    step,
    points.map(([tag, value]) => [string(1, tag), float(2, value)]),
  );
}

export function histogramRecord(step: number, tag: string, histogram: Histogram): Uint8Array {
  const { min, max, count, sum, sumOfSquares, rightEdges, counts } = histogram;
  const totals = [min, max, count, sum, sumOfSquares].map((total, index) => double(index + 1, total));
  return summary(step, [
    [string(1, tag), message(5, [...totals, packedDoubles(6, rightEdges), packedDoubles(7, counts)])],
  ]);
}

export function textRecord(step: number, tag: string, text: string): Uint8Array {
  const tensor = message(8, [varint(1, DT_STRING), message(2, []), string(8, text)]);
  return summary(step, [[string(1, tag), tensor, pluginData('text')]]);
}

export function imagesRecord(step: number, tag: string, { width, height, pngs }: EncodedImages): Uint8Array {
  const shape = message(2, [message(2, [varint(1, 2 + pngs.length)])]);
  const strings = [string(8, String(width)), string(8, String(height)), ...pngs.map((png) => bytes(8, png))];
  return summary(step, [[string(1, tag), message(8, [varint(1, DT_STRING), shape, ...strings]), pluginData('images')]]);
}

export function hyperparametersRecord(params: Readonly<Record<string, ParamValue>>): Uint8Array {
  const valueField = (value: ParamValue): Field => {
    if (typeof value === 'number') return double(2, value);
    return typeof value === 'string' ? string(3, value) : varint(4, Number(value));
  };
  const entries = Object.entries(params).map(([key, value]) =>
    message(1, [string(1, key), message(2, [valueField(value)])]),
  );
  // All is in the metadata, but a summary without a tensor is passed over.
  const tensor = message(8, [varint(1, DT_FLOAT), message(2, []), float(5, 0)]);
  return summary(0, [
    [string(1, '_hparams_/session_start_info'), tensor, pluginData('hparams', [message(3, entries)])],
  ]);
}

export function graphRecord(nodes: readonly LoggedOp[]): Uint8Array {
  const nodeField = ({ name, op, inputs }: LoggedOp): Field =>
    message(1, [string(1, name), string(2, op), ...inputs.map((input) => string(3, input))]);
  return record(0, message(4, nodes.map(nodeField)));
}
