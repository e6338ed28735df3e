// Encodes and decodes the TensorFlow messages that cross its C API. They are too few to need generated code.
import { BinaryReader, BinaryWriter, WireType } from '@bufbuild/protobuf/wire';

/** A number is an integer, a list is a repeated field, and an object is a nested message. */
type Field = string | number | boolean | Uint8Array | Float32Array | Message | readonly Field[] | undefined;

/** Fields by their number. */
export interface Message {
  readonly [field: number]: Field;
}

function writeField(writer: BinaryWriter, field: number, value: Field): void {
  if (value === undefined) return;
  if (Array.isArray(value)) for (const item of value) writeField(writer, field, item);
  else if (typeof value === 'string') writer.tag(field, WireType.LengthDelimited).string(value);
  else if (typeof value !== 'object') writer.tag(field, WireType.Varint).int64(Number(value));
  else if (value instanceof Float32Array) writer.tag(field, WireType.Bit32).float(value[0]!);
  else
    writer.tag(field, WireType.LengthDelimited).bytes(value instanceof Uint8Array ? value : encode(value as Message));
}

/** A `Float32Array` stands for one `float`. */
export function encode(message: Message): Uint8Array {
  const writer = new BinaryWriter();
  for (const [field, value] of Object.entries(message)) writeField(writer, Number(field), value);
  return writer.finish();
}

/** Every value of one field: a whole number, or the bytes of a string or a message. */
export function fieldOf<Value extends number | Uint8Array>(message: Uint8Array, wanted: number): Value[] {
  const values: (number | Uint8Array)[] = [];
  for (const reader = new BinaryReader(message); reader.pos < reader.len; ) {
    const [field, type] = reader.tag();
    if (field !== wanted) reader.skip(type);
    else values.push(type === WireType.Varint ? Number(reader.int64()) : reader.bytes());
  }
  return values as Value[];
}
