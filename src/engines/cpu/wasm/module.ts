// The binary format of a WebAssembly module: https://webassembly.github.io/spec/core/binary/
import type { ValueType } from '../ir/code.js';

const TYPE_CODES: Record<ValueType, number> = { i32: 0x7f, f64: 0x7c, vector: 0x7b };

/** The functions that every module imports. They take the first function indices, in this order. */
export const HOST_FUNCTIONS = {
  pow: { params: ['f64', 'f64'], results: ['f64'] },
  remainder: { params: ['f64', 'f64'], results: ['f64'] },
  rejectId: { params: ['i32', 'i32'], results: [] },
  hostCall: { params: ['i32'], results: [] },
  microseconds: { params: [], results: ['i32'] },
  machineCode: { params: ['i32', 'i32', 'i32', 'i32', 'f64'], results: [] },
} as const;

export interface FunctionBody {
  readonly locals: readonly ValueType[];
  readonly code: readonly number[];
}

interface ModuleParts {
  readonly sharesMemory: boolean;
  /** Each function has the same index in the table as in this list. Profilers show the names. */
  readonly functions: readonly { readonly name: string; readonly body: FunctionBody; readonly isExported?: boolean }[];
}

export const PAGE_BYTES = 2 ** 16;
export const MOST_PAGES = 2 ** 16;
export const END = 0x0b;

const MAGIC_AND_VERSION = [0x00, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
const SECTIONS = { custom: 0, type: 1, import: 2, function: 3, table: 4, export: 7, element: 9, code: 10 } as const;
const FUNCTION_NAMES = 1;
const KINDS = { function: 0, memory: 2 } as const;
const LIMITS = { open: 0, shared: 3 } as const;
const FUNCTION_TYPE = 0x60;
const FUNCTION_REFERENCE = 0x70;
const TABLE_START = [0x41, 0, END];

type Bytes = readonly number[];

/** LEB128. */
export function unsigned(value: number): number[] {
  const bytes = [];
  let rest = value >>> 0;
  for (; rest >= 0x80; rest >>>= 7) bytes.push((rest & 0x7f) | 0x80);
  bytes.push(rest);
  return bytes;
}

/** Signed LEB128. */
export function signed(value: number): number[] {
  const bytes = [];
  let rest = value | 0;
  for (; rest < -0x40 || rest >= 0x40; rest >>= 7) bytes.push((rest & 0x7f) | 0x80);
  bytes.push(rest & 0x7f);
  return bytes;
}

const sized = (bytes: Bytes): Bytes => unsigned(bytes.length).concat(bytes);
const list = (items: readonly Bytes[]): Bytes => unsigned(items.length).concat(...items);
const text = (name: string): Bytes => sized([...new TextEncoder().encode(name)]);
const section = (id: number, bytes: Bytes): Bytes => [id].concat(sized(bytes));
const types = (names: readonly ValueType[]): Bytes => sized(names.map((name) => TYPE_CODES[name]));

function encodeBody({ locals, code }: FunctionBody): Bytes {
  return sized(list(locals.map((type) => [1, TYPE_CODES[type]])).concat(code, END));
}

export function encodeModule({ sharesMemory, functions }: ModuleParts): Uint8Array<ArrayBuffer> {
  const hostTypes = Object.values(HOST_FUNCTIONS).map(({ params, results }) => [
    FUNCTION_TYPE,
    ...types(params),
    ...types(results),
  ]);
  const ownType = [FUNCTION_TYPE, ...types(['i32', 'i32', 'i32', 'i32']), ...types([])];
  const imported = (name: string, ...description: number[]) => [...text('host'), ...text(name), ...description];
  const hostFunctions = Object.keys(HOST_FUNCTIONS).map((name, index) => imported(name, KINDS.function, index + 1));
  const limits = sharesMemory ? [LIMITS.shared, 1, ...unsigned(MOST_PAGES)] : [LIMITS.open, 1];
  const own = functions.map((each, index) => ({ ...each, index: unsigned(hostTypes.length + index) }));
  const exported = own.filter(({ isExported }) => isExported);
  const names = section(FUNCTION_NAMES, list(own.map(({ name, index }) => [...index, ...text(name)])));

  return new Uint8Array(
    MAGIC_AND_VERSION.concat(
      section(SECTIONS.type, list([ownType, ...hostTypes])),
      section(SECTIONS.import, list([...hostFunctions, imported('memory', KINDS.memory, ...limits)])),
      section(SECTIONS.function, list(own.map(() => [0]))),
      section(SECTIONS.table, list([[FUNCTION_REFERENCE, LIMITS.open, ...unsigned(own.length)]])),
      section(SECTIONS.export, list(exported.map(({ name, index }) => [...text(name), KINDS.function, ...index]))),
      section(SECTIONS.element, list([[0, ...TABLE_START, ...list(own.map(({ index }) => index))]])),
      section(SECTIONS.code, list(own.map(({ body }) => encodeBody(body)))),
      section(SECTIONS.custom, text('name').concat(names)),
    ),
  );
}
