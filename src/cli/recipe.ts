// All that was decided about a table and its model, as data. It travels in the export, where evaluate and predict find it.
import * as v from 'valibot';

const strings = v.array(v.string());
const scale = { mean: v.number(), std: v.number() };
const column = {
  name: v.string(),
  /** Orders the model's inputs and names its variables, so that a header's case and spacing change nothing. */
  key: v.string(),
  cells: v.picklist(['number', 'date', 'text']),
};
const categories = {
  vocabulary: strings,
  /** False when spellings that differ only in case or punctuation were merged. */
  isExact: v.boolean(),
};

const FeatureSchema = v.variant('kind', [
  v.object({ kind: v.literal('numeric'), ...column, ...scale, hasGaps: v.boolean() }),
  v.object({ kind: v.literal('categorical'), ...column, ...categories }),
]);

const LabelSchema = v.variant('kind', [
  v.object({ kind: v.literal('numeric'), ...column, ...scale }),
  v.object({ kind: v.literal('categorical'), ...column, ...categories }),
]);

export const RECIPE_VERSION = 1;

export const RecipeSchema = v.object({
  version: v.literal(RECIPE_VERSION),
  label: LabelSchema,
  features: v.array(FeatureSchema),
  model: v.object({
    kind: v.picklist(['dnn', 'linear', 'wide-deep']),
    hidden: v.array(v.number()),
    dropout: v.number(),
    learningRate: v.number(),
    weightDecay: v.number(),
  }),
  /** How the training table was written. A later table that leaves a doubt is taken to be written alike. */
  notation: v.object({
    missing: strings,
    decimal: v.nullable(v.picklist(['.', ','])),
    dateOrder: v.nullable(v.picklist(['dmy', 'mdy'])),
  }),
});

export const NewerRecipeSchema = v.object({ version: v.pipe(v.number(), v.gtValue(RECIPE_VERSION)) });

export type Recipe = v.InferOutput<typeof RecipeSchema>;
export type Feature = v.InferOutput<typeof FeatureSchema>;
export type Label = v.InferOutput<typeof LabelSchema>;

export type Task = 'classification' | 'regression';

export const taskOf = ({ kind }: Label): Task => (kind === 'numeric' ? 'regression' : 'classification');
