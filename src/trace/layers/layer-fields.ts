// Notices changes to the fields of layers, such as `rate` or `trainable`. Looking is cheap enough for every step.
import type { Layer } from '../internals.js';
import { isBuiltIn, isFunctionField } from './built-in.js';
import { fieldsOf, isModel, layersIn } from './structure.js';

/** The first and the present value of each changed field, by a path that is the same in any process. */
export type FieldEdits = Readonly<Record<string, readonly [from: FieldValue, to: FieldValue]>>;

type FieldValue = number | boolean;

export interface Field {
  readonly holder: object;
  readonly key: string;
  /** Only for a field that checkpoints keep. */
  readonly path?: string | undefined;
}

/** Fields that TF.js changes by itself, or that count only when the layer is built. Each one watched slows a small step. */
const UNWATCHED =
  /^(id|name|dtype|_built|_refCount|_stateful|fastWeightInitDuringBuild|DEFAULT_.*|supportsMasking|sparse|units|filters|useBias)$/;

/** Options that count only when the layer is built. */
const BUILD_OPTION = /^(batchInputShape|dtype)$|(regularizer|constraint|initializer)$/i;

const isFieldValue = (value: unknown): value is FieldValue => typeof value === 'number' || typeof value === 'boolean';
const isPrimitive = (value: unknown): boolean => isFieldValue(value) || typeof value === 'string';

/** The field, and if it holds a list, each element at any depth. */
function withElements(holder: object, key: string): Field[] {
  const value: unknown = Reflect.get(holder, key);
  const elements = Array.isArray(value) ? value.flatMap((_, index) => withElements(value, String(index))) : [];
  return [{ holder, key }, ...elements];
}

/** The options of one of TF.js's layers that are unset or hold a list, such as `maxValue` or `padding`. */
function unsetAndListOptions(layer: Layer): Field[] {
  const keys = isModel(layer) || !isBuiltIn(layer) ? [] : Object.keys(layer.getConfig());
  return keys.flatMap((key) => {
    const value: unknown = Reflect.get(layer, key);
    return !BUILD_OPTION.test(key) && (value == null || Array.isArray(value)) ? withElements(layer, key) : [];
  });
}

function fieldsOfLayer(layer: Layer, prefix: string): Field[] {
  const { _trainableWeights, _losses } = fieldsOf(layer);
  const entries: [string, unknown][] = isModel(layer) ? [['trainable_', true]] : Object.entries(layer);
  const own = entries.flatMap(([key, value]): Field[] => {
    if (isPrimitive(value)) {
      // The fields of the user's own layers are the user's to save.
      const isKept = typeof value !== 'string' && (isBuiltIn(layer) || /^_?trainable_?$/.test(key));
      return UNWATCHED.test(key) ? [] : [{ holder: layer, key, path: isKept ? prefix + key : undefined }];
    }
    if (!value || !isFunctionField(key)) return [];
    const settings = Object.keys(value).filter((inner) => isFieldValue(Reflect.get(value, inner)));
    return [
      { holder: layer, key },
      ...settings.map((inner) => ({ holder: value, key: inner, path: `${prefix}${key}/${inner}` })),
    ];
  });
  const flags = _trainableWeights.map((holder, index) => ({
    holder,
    key: 'trainable',
    path: `${prefix}${index}/trainable`,
  }));
  const code = [
    { holder: layer, key: 'call' },
    { holder: _losses, key: 'length' },
  ];
  return [...own, ...unsetAndListOptions(layer), ...flags, ...code];
}

/** The fields of these layers and of all their parts. */
export function layerFields(roots: readonly Layer[]): Field[] {
  return roots.flatMap((root, index) =>
    [...layersIn(root)].flatMap(([part, prefix]) => fieldsOfLayer(part, `${index}/${prefix}`)),
  );
}

/** The values that some fields had when it was made. */
export class FieldWatch {
  readonly #fields: readonly Field[];
  // Three flat lists, because they are read before every step.
  readonly #holders: Record<string, unknown>[];
  readonly #keys: string[];
  readonly #values: unknown[];

  constructor(fields: readonly Field[]) {
    this.#fields = fields;
    this.#holders = fields.map(({ holder }) => holder as Record<string, unknown>);
    this.#keys = fields.map(({ key }) => key);
    this.#values = this.#keys.map((key, index) => this.#holders[index]![key]);
  }

  hasChanged(): boolean {
    const [holders, keys, values] = [this.#holders, this.#keys, this.#values];
    for (let index = 0; index < keys.length; index++) {
      if (!Object.is(holders[index]![keys[index]!], values[index])) return true;
    }
    return false;
  }

  /** The kept fields that have changed. */
  edits(): FieldEdits {
    const edits = this.#kept().flatMap(({ holder, key, path, first }) => {
      const value = Reflect.get(holder, key);
      return typeof value === typeof first && !Object.is(value, first) ? [[path, [first, value]]] : [];
    });
    return Object.fromEntries(edits);
  }

  /** Returns the kept fields to their first values, and makes each of `edits` that starts from that value. */
  restore(edits: FieldEdits): void {
    for (const { holder, key, path, first } of this.#kept()) {
      const [from, to] = edits[path] ?? [];
      Reflect.set(holder, key, from === first ? to : first);
    }
  }

  /** Takes over the earlier `edits` that are still in force, as if they had been made under this watch. */
  inherit(edits: FieldEdits): void {
    for (const [index, { path }] of this.#fields.entries()) {
      const edit = path === undefined ? undefined : edits[path];
      if (edit && edit[1] === this.#values[index]) this.#values[index] = edit[0];
    }
  }

  #kept(): (Field & { readonly path: string; readonly first: unknown })[] {
    return this.#fields.flatMap(({ holder, key, path }, index) =>
      path ? { holder, key, path, first: this.#values[index] } : [],
    );
  }
}
