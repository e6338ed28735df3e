// How the type of an element changes from stage to stage.
import type { Tensor } from '@tensorflow/tfjs';
import type { Value } from '../runtime/value.js';
import type { TextValue } from './columns.js';

type Whole = Tensor | Value | TextValue;
type Strings = string | TextValue | readonly (Strings | null)[];
type Numbers = number | boolean | bigint | Tensor | Value | ArrayBufferView | readonly (Numbers | null)[];

/** One row of the columns given to `Dataset.fromArrays`. */
export type RowOf<Columns> = Columns extends TextValue
  ? string | TextValue
  : Columns extends Tensor | Value
    ? number | Value
    : Columns extends ArrayBufferView
      ? number
      : Columns extends readonly (infer Item)[]
        ? [Item] extends [Whole]
          ? RowOf<Item>[]
          : Item
        : { [Key in keyof Columns]: RowOf<Columns[Key]> };

/**
 * The type of a batch of elements: a `Value` for each column of numbers, and a `TextValue` for each column of strings.
 */
export type Batched<Element> = unknown extends Element
  ? unknown
  : Element extends null | undefined
    ? never
    : Element extends readonly Whole[]
      ? Value[]
      : Element extends Numbers
        ? Value
        : Element extends Strings
          ? TextValue
          : { [Key in keyof Element]: Batched<Element[Key]> };
