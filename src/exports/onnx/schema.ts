// The part of ONNX's schema that hookstep writes: https://github.com/onnx/onnx/blob/main/onnx/onnx.proto
import { create, createFileRegistry, toBinary } from '@bufbuild/protobuf';
import {
  FileDescriptorProtoSchema,
  FieldDescriptorProto_Label as Label,
  FieldDescriptorProto_Type as Type,
} from '@bufbuild/protobuf/wkt';

/** `TensorProto.DataType`. */
export const DATA_TYPES = { float32: 1, int32: 6, int64: 7, string: 8, bool: 9, float64: 11 } as const;
export type DataType = keyof typeof DATA_TYPES;

/** `AttributeProto.AttributeType`, by the field that holds the value. */
export const ATTRIBUTE_TYPES = { i: 2, s: 3, g: 5, ints: 7, strings: 8 } as const;

/**
 * Each field's number and type. A type in brackets is repeated. ONNX's text is `bytes`, which encodes as `string` does.
 */
const MESSAGES = {
  Model: {
    irVersion: [1, 'INT64'],
    producerName: [2, 'STRING'],
    graph: [7, 'Graph'],
    opsetImport: [8, ['OperatorSet']],
    metadataProps: [14, ['Property']],
  },
  OperatorSet: { domain: [1, 'STRING'], version: [2, 'INT64'] },
  Property: { key: [1, 'STRING'], value: [2, 'STRING'] },
  Graph: {
    node: [1, ['Node']],
    name: [2, 'STRING'],
    initializer: [5, ['Tensor']],
    input: [11, ['ValueInfo']],
    output: [12, ['ValueInfo']],
  },
  Node: {
    input: [1, ['STRING']],
    output: [2, ['STRING']],
    opType: [4, 'STRING'],
    attribute: [5, ['Attribute']],
    domain: [7, 'STRING'],
  },
  Attribute: {
    name: [1, 'STRING'],
    i: [3, 'INT64'],
    s: [4, 'STRING'],
    g: [6, 'Graph'],
    ints: [8, ['INT64']],
    strings: [9, ['STRING']],
    type: [20, 'INT32'],
  },
  Tensor: {
    dims: [1, ['INT64']],
    dataType: [2, 'INT32'],
    stringData: [6, ['STRING']],
    name: [8, 'STRING'],
    rawData: [9, 'BYTES'],
  },
  ValueInfo: { name: [1, 'STRING'], type: [2, 'Type'] },
  Type: { tensorType: [1, 'TensorType'] },
  TensorType: { elemType: [1, 'INT32'], shape: [2, 'Shape'] },
  Shape: { dim: [1, ['Dimension']] },
  Dimension: { dimValue: [1, 'INT64'], dimParam: [2, 'STRING'] },
} as const;

type Messages = typeof MESSAGES;
type Scalars = { INT32: number; INT64: number; STRING: string; BYTES: Uint8Array };
type FieldType = keyof Scalars | keyof Messages;

type ValueOf<T> = T extends readonly [infer Item]
  ? readonly ValueOf<Item>[]
  : T extends keyof Messages
    ? Message<T>
    : Scalars[T & keyof Scalars];

/** One of the messages above, as a plain object. */
export type Message<Name extends keyof Messages> = {
  readonly [Field in keyof Messages[Name]]?: Messages[Name][Field] extends readonly [number, infer T]
    ? ValueOf<T>
    : never;
};

function describeField([name, [number, declared]]: [string, readonly [number, FieldType | readonly [FieldType]]]) {
  const [type, label] = typeof declared === 'string' ? [declared, Label.OPTIONAL] : [declared[0], Label.REPEATED];
  const kind = type in MESSAGES ? { type: Type.MESSAGE, typeName: `.${type}` } : { type: Type[type as keyof Scalars] };
  return { name, number, label, ...kind };
}

export function encodeModel(model: Message<'Model'>): Uint8Array {
  const messageType = Object.entries(MESSAGES).map(([name, fields]) => ({
    name,
    field: Object.entries(fields).map(describeField),
  }));
  const file = create(FileDescriptorProtoSchema, { name: 'onnx.proto', messageType });
  const schema = createFileRegistry(file, () => undefined).getMessage('Model')!;
  return toBinary(schema, create(schema, model as Record<string, unknown>));
}
