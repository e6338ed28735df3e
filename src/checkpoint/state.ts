// Saved state to JSON and back. What JSON lacks becomes an object with one key that starts with `$`:
// `{ "$number": "NaN" }`, `{ "$undefined": true }` and `{ "$tensor": name }`. A user's own `$` key gets a second `$`.

import { InvalidArgumentError } from '../runtime/errors.js';
import { mapValues } from '../runtime/records.js';
import type { Json, SavedState, TypedArray } from '../runtime/saved-state.js';
import { ARRAY_OF_STORED, type StoredTensor, type StoredType } from './safetensors.js';

/** `Float32Array`, `Map`, `Date`: the language's own name for a value, the same in every realm. */
const tagOf = (value: unknown): string => Object.prototype.toString.call(value).slice('[object '.length, -1);

function storedTypeOf(value: unknown): StoredType | undefined {
  if (!ArrayBuffer.isView(value)) return undefined;
  return (Object.keys(ARRAY_OF_STORED) as StoredType[]).find((type) => ARRAY_OF_STORED[type].name === tagOf(value));
}

function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (tagOf(value) !== 'Object') return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** Returns a deep copy. Refuses values that would not survive being saved and loaded. */
export function copyState<State extends SavedState>(state: State): State {
  const path: (string | number)[] = [];
  const ancestors = new Set<unknown>();

  function refuse(problem: string): never {
    throw new InvalidArgumentError(
      `Cannot save state${path.map((key) => `[${JSON.stringify(key)}]`).join('')}: it ${problem}. ` +
        'Saved state may hold numbers, strings, booleans, null, typed arrays, and lists and plain objects of those.',
    );
  }

  function copyAt(key: string | number, value: unknown): unknown {
    path.push(key);
    const copied = copy(value);
    path.pop();
    return copied;
  }

  function copy(value: unknown): unknown {
    if (value == null || typeof value === 'number' || typeof value === 'string' || typeof value === 'boolean') {
      return value;
    }
    const type = storedTypeOf(value);
    if (type) return new ARRAY_OF_STORED[type](value as TypedArray);
    if (!Array.isArray(value) && !isPlainObject(value)) {
      refuse(`is of type ${typeof value === 'object' ? value.constructor.name : typeof value}`);
    }
    if (ancestors.has(value)) refuse('contains itself');
    ancestors.add(value);
    const copied = Array.isArray(value)
      ? Array.from(value, (item, index) => copyAt(index, item))
      : mapValues(value, (item, key) => copyAt(key, item));
    ancestors.delete(value);
    return copied;
  }

  return copy(state) as State;
}

/** `store` saves a typed array outside the JSON, and returns the name under which it is stored. */
export function encodeState(state: SavedState, store: (tensor: StoredTensor) => string): Json {
  if (state === undefined) return { $undefined: true };
  if (Object.is(state, -0)) return { $number: '-0' };
  if (typeof state === 'number' && !Number.isFinite(state)) return { $number: String(state) };
  if (state === null || typeof state !== 'object') return state;
  if (Array.isArray(state)) return state.map((item) => encodeState(item, store));
  if (ArrayBuffer.isView(state)) {
    return { $tensor: store({ dtype: storedTypeOf(state)!, shape: [state.length], data: state }) };
  }
  return Object.fromEntries(
    Object.entries(state).map(([key, item]) => [key.startsWith('$') ? `$${key}` : key, encodeState(item, store)]),
  );
}

export function decodeState(json: unknown, find: (name: string) => StoredTensor): SavedState {
  if (json === null || typeof json !== 'object') return json as SavedState;
  if (Array.isArray(json)) return json.map((item) => decodeState(item, find));
  if ('$undefined' in json) return undefined;
  if ('$number' in json && typeof json.$number === 'string') return Number(json.$number);
  if ('$tensor' in json && typeof json.$tensor === 'string') return find(json.$tensor).data;
  return Object.fromEntries(
    Object.entries(json).map(([key, item]) => [key.replace(/^\$/, ''), decodeState(item, find)]),
  );
}
