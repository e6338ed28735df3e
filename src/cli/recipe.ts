// A recipe describes a table's features and its model as plain data. The export stores it for `evaluate` and
// `predict`. Version 2 only adds optional fields and a kind of feature, so one schema reads both.
import * as v from 'valibot';
import { COLUMN_ENTRIES, NotationSchema, parseRowFormat, type RowFormat } from '../data/table/row-format.js';

/**
 * A column's key orders the model's inputs and names its variables, so that a header's case and spacing change nothing.
 */
const key = v.string();
const scale = { mean: v.number(), std: v.number() };

const FeatureSchema = v.variant('kind', [
  v.object({
    ...COLUMN_ENTRIES.numeric,
    key,
    ...scale,
    hasGaps: v.boolean(),
    /** The range that the scaled values are clipped to. */
    clip: v.optional(v.tuple([v.number(), v.number()])),
    /** The boundaries of a piecewise-linear encoding of the scaled values. */
    boundaries: v.optional(v.array(v.number())),
    /** The parts of a date that are inputs too. */
    cycles: v.optional(v.array(v.picklist(['hour', 'weekday', 'season']))),
    /** The boundaries of a piecewise-linear encoding of a date's position in its month, from each end. */
    inMonth: v.optional(v.object({ day: v.optional(v.array(v.number())), daysLeft: v.optional(v.array(v.number())) })),
    /** The whole numbers, less `origin`, that are categories too. */
    codes: v.optional(v.array(v.number())),
  }),
  v.object({ ...COLUMN_ENTRIES.categorical, key }),
  v.object({ ...COLUMN_ENTRIES.words, key }),
]);

const LabelSchema = v.variant('kind', [
  v.object({ ...COLUMN_ENTRIES.numeric, key, ...scale }),
  v.object({
    ...COLUMN_ENTRIES.categorical,
    key,
    /** Of two classes, the one that precision and recall are about. In version 1 it is the second. */
    positive: v.optional(v.string()),
  }),
]);

export const RECIPE_VERSION = 2;

export const RecipeSchema = v.object({
  version: v.picklist([1, RECIPE_VERSION]),
  label: LabelSchema,
  features: v.array(FeatureSchema),
  model: v.object({
    kind: v.picklist(['dnn', 'linear', 'wide-deep']),
    hidden: v.array(v.number()),
    dropout: v.number(),
    learningRate: v.number(),
    weightDecay: v.number(),
  }),
  notation: NotationSchema,
});

export const NewerRecipeSchema = v.object({ version: v.pipe(v.number(), v.gtValue(RECIPE_VERSION)) });

export type Recipe = v.InferOutput<typeof RecipeSchema>;
export type Feature = v.InferOutput<typeof FeatureSchema>;
export type NumericFeature = Extract<Feature, { kind: 'numeric' }>;
export type Cycle = NonNullable<NumericFeature['cycles']>[number];
export type MonthPart = keyof NonNullable<NumericFeature['inMonth']>;
export type Label = v.InferOutput<typeof LabelSchema>;

export type Task = 'classification' | 'regression';

export const taskOf = ({ kind }: Label): Task => (kind === 'numeric' ? 'regression' : 'classification');

/** Returns `undefined` unless the label has two classes. */
export function positiveClassOf(label: Label): string | undefined {
  return label.kind === 'categorical' && label.vocabulary.length === 2
    ? (label.positive ?? label.vocabulary[1])
    : undefined;
}

/** The part of a recipe that a predictor needs to read rows. */
export const rowFormatOf = ({ notation, features }: Recipe): RowFormat =>
  parseRowFormat({ notation, columns: features });
