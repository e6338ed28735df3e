// A run goes on with the features that it began with. Each checkpoint says which version of the rules chose them.
import * as v from 'valibot';
import type { Checkpoint, Hook } from '../../index.js';
import { RECIPE_VERSION } from '../recipe.js';

const HOOK_NAME = 'RecipeVersionHook';

const EditionSchema = v.variant('version', [
  v.object({ version: v.literal(RECIPE_VERSION) }),
  /** Later rules find a use for more columns, so the keys of those that were used are kept. */
  v.object({ version: v.literal(1), keys: v.array(v.string()) }),
]);

export type Edition = v.InferOutput<typeof EditionSchema>;

/** Release 0.1.0 stored no version, but a list of its columns. */
const HooksSchema = v.object({
  [`${HOOK_NAME}#0`]: v.optional(EditionSchema),
  'RunIdentityHook#0': v.optional(v.unknown()),
});
const FirstIdentitySchema = v.object({ columns: v.array(v.object({ key: v.string() })) });

export function editionOf(checkpoint: Checkpoint | undefined): Edition {
  const hooks = v.safeParse(HooksSchema, checkpoint?.state.hooks);
  if (!hooks.success) return { version: RECIPE_VERSION };
  const { [`${HOOK_NAME}#0` as const]: stored, 'RunIdentityHook#0': identity } = hooks.output;
  if (stored) return stored as Edition;
  return v.is(FirstIdentitySchema, identity)
    ? { version: 1, keys: identity.columns.map(({ key }) => key) }
    : { version: RECIPE_VERSION };
}

export const editionHook = (edition: Edition): Hook => ({
  name: HOOK_NAME,
  saveState: () => edition,
  restoreState() {},
});
