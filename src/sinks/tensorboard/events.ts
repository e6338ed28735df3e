// TensorBoard's records, as bytes.
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import crc32c from 'crc-32/crc32c.js';
import { systemClock } from '../../runtime/clock.js';
import type { EncodedImages } from '../images.js';
import type { LoggedOp } from '../sink.js';
import type { ParamValue } from '../writer.js';
import type { Histogram } from './histogram.js';

// Field numbers, from event.proto, summary.proto, tensor.proto, graph.proto and the hparams plugin's plugin_data.proto.
export const EVENT = { wallTime: 1, step: 2, fileVersion: 3, graphDef: 4, summary: 5, sessionLog: 7 };
export const SESSION_LOG = { status: 1, START: 1 };
export const SUMMARY = { value: 1 };
export const VALUE = { tag: 1, simpleValue: 2, histogram: 5, tensor: 8, metadata: 9 };
export const METADATA = { pluginData: 1 };
export const PLUGIN_DATA = { name: 1, content: 2 };
export const HPARAMS = { sessionStartInfo: 3, entry: 1, key: 1, value: 2, number: 2, string: 3, bool: 4 };
const HISTOGRAM = { min: 1, max: 2, count: 3, sum: 4, sumOfSquares: 5, rightEdges: 6, counts: 7 };
const TENSOR = { dtype: 1, shape: 2, floatValue: 5, stringValue: 8, DT_FLOAT: 1, DT_STRING: 7 };
const SHAPE = { dimension: 2, size: 1 };
const GRAPH = { node: 1, name: 1, op: 2, input: 3 };

/** A record is the event's length and its checksum, then the event and its checksum. */
export const FRAME = { headerBytes: 12, footerBytes: 4 };

export const HYPERPARAMETERS_TAG = '_hparams_/session_start_info';

/** One encoded `Summary.Value`. */
export interface SummaryValue {
  readonly tag: string;
  readonly bytes: Uint8Array;
}

export interface Summary {
  readonly step: number;
  readonly values: readonly SummaryValue[];
  /** In seconds. The default is now. */
  readonly wallTime?: number | undefined;
}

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

function encode(fields: readonly Field[]): Uint8Array {
  const writer = new BinaryWriter();
  for (const field of fields) field(writer);
  return writer.finish();
}

const message = (id: number, fields: readonly Field[]): Field => bytes(id, encode(fields));

const packedDoubles = (id: number, values: readonly number[]): Field =>
  message(
    id,
    values.map((value) => (writer) => writer.double(value)),
  );

export function maskedCrc(data: Uint8Array): number {
  const crc = crc32c.buf(data);
  return (((crc >>> 15) | (crc << 17)) + 0xa282ead8) >>> 0;
}

function record(step: number, content: Field, wallTime = systemClock.now()): Uint8Array {
  const event = encode([double(EVENT.wallTime, wallTime), varint(EVENT.step, step), content]);
  const framed = new Uint8Array(FRAME.headerBytes + event.length + FRAME.footerBytes);
  const view = new DataView(framed.buffer);
  view.setBigUint64(0, BigInt(event.length), true);
  view.setUint32(8, maskedCrc(framed.subarray(0, 8)), true);
  framed.set(event, FRAME.headerBytes);
  view.setUint32(FRAME.headerBytes + event.length, maskedCrc(event), true);
  return framed;
}

export const versionRecord = (): Uint8Array => record(0, string(EVENT.fileVersion, 'brain.Event:2'));

/** Tells the reader to forget what it has for `step` and later. */
export function startRecord(step: number): Uint8Array {
  return record(step, message(EVENT.sessionLog, [varint(SESSION_LOG.status, SESSION_LOG.START)]));
}

export function summaryRecord({ step, values, wallTime }: Summary): Uint8Array {
  return record(
    step,
    message(
      EVENT.summary,
      values.map((value) => bytes(SUMMARY.value, value.bytes)),
    ),
    wallTime,
  );
}

export function graphRecord(nodes: readonly LoggedOp[]): Uint8Array {
  const nodeField = ({ name, op, inputs }: LoggedOp): Field =>
    message(GRAPH.node, [
      string(GRAPH.name, name),
      string(GRAPH.op, op),
      ...inputs.map((input) => string(GRAPH.input, input)),
    ]);
  return record(0, message(EVENT.graphDef, nodes.map(nodeField)));
}

function summaryValue(tag: string, ...fields: Field[]): SummaryValue {
  return { tag, bytes: encode([string(VALUE.tag, tag), ...fields]) };
}

function tensor(dtype: number, shape: readonly number[], elements: readonly Field[]): Field {
  const dimensions = shape.map((size) => message(SHAPE.dimension, [varint(SHAPE.size, size)]));
  return message(VALUE.tensor, [varint(TENSOR.dtype, dtype), message(TENSOR.shape, dimensions), ...elements]);
}

function plugin(name: string, content: readonly Field[] = []): Field {
  const pluginData = [string(PLUGIN_DATA.name, name), message(PLUGIN_DATA.content, content)];
  return message(VALUE.metadata, [message(METADATA.pluginData, pluginData)]);
}

export function scalarValue(tag: string, value: number): SummaryValue {
  return summaryValue(tag, float(VALUE.simpleValue, value));
}

export function histogramValue(tag: string, histogram: Histogram): SummaryValue {
  const totals = (['min', 'max', 'count', 'sum', 'sumOfSquares'] as const).map((name) =>
    double(HISTOGRAM[name], histogram[name]),
  );
  const buckets = (['rightEdges', 'counts'] as const).map((name) => packedDoubles(HISTOGRAM[name], histogram[name]));
  return summaryValue(tag, message(VALUE.histogram, [...totals, ...buckets]));
}

export function textValue(tag: string, text: string): SummaryValue {
  return summaryValue(tag, tensor(TENSOR.DT_STRING, [], [string(TENSOR.stringValue, text)]), plugin('text'));
}

export function imagesValue(tag: string, { width, height, pngs }: EncodedImages): SummaryValue {
  const size = [width, height].map((length) => string(TENSOR.stringValue, String(length)));
  const elements = [...size, ...pngs.map((png) => bytes(TENSOR.stringValue, png))];
  return summaryValue(tag, tensor(TENSOR.DT_STRING, [elements.length], elements), plugin('images'));
}

/** One entry of the map of hyperparameters. */
export function hyperparameterEntry(key: string, value: ParamValue): Uint8Array {
  const valueField = (): Field => {
    if (typeof value === 'number') return double(HPARAMS.number, value);
    return typeof value === 'string' ? string(HPARAMS.string, value) : varint(HPARAMS.bool, Number(value));
  };
  return encode([string(HPARAMS.key, key), message(HPARAMS.value, [valueField()])]);
}

export function hyperparametersValue(entries: readonly Uint8Array[]): SummaryValue {
  const content = message(
    HPARAMS.sessionStartInfo,
    entries.map((entry) => bytes(HPARAMS.entry, entry)),
  );
  // The metadata holds everything, but TensorBoard skips a summary that has no tensor.
  const placeholder = tensor(TENSOR.DT_FLOAT, [], [float(TENSOR.floatValue, 0)]);
  return summaryValue(HYPERPARAMETERS_TAG, placeholder, plugin('hparams', [content]));
}
