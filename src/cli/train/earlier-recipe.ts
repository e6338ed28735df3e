// A resumed run keeps the features that it began with, even if a newer release or more rows would lead to different
// ones.
import * as v from 'valibot';
import { categoryMatcher } from '../../data/table/categories.js';
import { unitProblem } from '../../data/table/row-format.js';
import { readExport } from '../../exports/export-folder.js';
import type { Checkpoint, Hook } from '../../index.js';
import { bestExportIn } from '../best-export.js';
import { UsageError } from '../exit-status.js';
import { quoted } from '../output.js';
import { type Feature, type Label, type Recipe, RecipeSchema } from '../recipe.js';

/** The features of the run that a model folder already holds. */
export interface EarlierRun {
  /** The version of the rules that chose the features. */
  readonly version: Recipe['version'];
  readonly keys: readonly string[];
  /** Release 0.1.0 stored it only in exports. If such a run has none yet, that release's rules are applied again. */
  readonly recipe?: Recipe | undefined;
}

const StoredSchema = v.object({ 'RecipeHook#0': v.object({ recipe: RecipeSchema }) });
const FirstFormatSchema = v.object({
  'RunIdentityHook#0': v.object({ columns: v.array(v.object({ key: v.string() })) }),
});

export const recipeHook = (recipe: Recipe): Hook => ({
  name: 'RecipeHook',
  saveState: () => ({ recipe }),
  restoreState() {},
});

export async function earlierRunIn(
  modelDir: string,
  checkpoint: Checkpoint | undefined,
): Promise<EarlierRun | undefined> {
  const hooks = checkpoint?.state.hooks;
  const keysOf = (columns: readonly { key: string }[]) => columns.map(({ key }) => key);
  const stored = v.safeParse(StoredSchema, hooks);
  if (stored.success) {
    const { recipe } = stored.output['RecipeHook#0'];
    return { version: recipe.version, keys: keysOf(recipe.features), recipe };
  }
  const first = v.safeParse(FirstFormatSchema, hooks);
  if (!first.success) return undefined;
  const keys = keysOf(first.output['RunIdentityHook#0'].columns);
  return { version: 1, keys, recipe: await exportedRecipeIn(modelDir) };
}

/** A missing or damaged export does not keep a run from resuming. */
async function exportedRecipeIn(modelDir: string): Promise<Recipe | undefined> {
  const contents = await readExport(bestExportIn(modelDir)).catch(() => undefined);
  const stored = v.safeParse(v.object({ recipe: RecipeSchema }), contents?.metadata);
  return stored.success && stored.output.recipe.version === 1 ? stored.output.recipe : undefined;
}

/**
 * Why weights that were trained on `before` cannot resume with the column as it is `now`, or `undefined` if they can.
 */
function conflictBetween(before: Feature | Label, now: Feature | Label, isLabel: boolean): string | undefined {
  if (before.kind !== now.kind || before.cells !== now.cells) return 'is no longer of the type that it had';
  if (!isLabel || before.kind !== 'categorical' || now.kind !== 'categorical')
    return unitProblem(before, now.unit ?? '');
  const match = categoryMatcher(before.vocabulary, before.isExact);
  const added = now.vocabulary.find((name) => match(name) === undefined);
  return added === undefined ? undefined : `has the new class ${quoted(added)}`;
}

/**
 * Gives each column the scale, encoding and vocabulary that it has in `before`. A conflict is an error if the run
 * `mustContinue`. Otherwise the column stays as it is, and the comparison of the two runs reports that its data has
 * changed.
 */
export function withEarlierFeatures(now: Recipe, before: Recipe, mustContinue: boolean): Recipe {
  function keep<Column extends Feature | Label>(column: Column, candidates: readonly Column[]): Column {
    const earlier = candidates.find(({ key }) => key === column.key);
    if (!earlier) return column;
    const conflict = conflictBetween(earlier, column, column === now.label);
    if (conflict && mustContinue)
      throw new UsageError(`The run cannot continue, as ${quoted(column.name)} ${conflict}.`);
    if (conflict) return column;
    // Version 1 stored no unit or notation for a column, so those come from the table.
    return { ...(before.version === 1 && column), ...earlier, name: column.name };
  }
  // A changed --task is also left for that comparison to report.
  const label = now.label.kind === before.label.kind ? keep(now.label, [before.label]) : now.label;
  return { ...now, label, features: now.features.map((feature) => keep(feature, before.features)) };
}
