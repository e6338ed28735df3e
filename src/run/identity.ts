// A run's identity: its model, its data and its settings, in parts that can be compared and named in a message.
import * as v from 'valibot';
import { digestOfText } from '../data/fingerprint.js';
import { mapValues, ownValue } from '../runtime/records.js';
import { recordOf } from '../runtime/saved-state.js';
import type { Change } from '../session/hook.js';
import { describeDifference, modelDescriptionSchema } from '../trace/model-description.js';
import { DataIdentitySchema, type Facts, FactsSchema } from './known-data.js';

export const SignatureSchema = recordOf(
  v.object({ shape: v.array(v.number()), dtype: v.picklist(['float32', 'int32', 'bool', 'string']) }),
);

export const IdentitySchema = v.object({
  /** The computation from the inputs to the loss, and the input shapes that it was traced for. */
  computation: v.optional(
    v.object({ description: modelDescriptionSchema, signature: SignatureSchema, labels: v.optional(FactsSchema, {}) }),
  ),
  /** The rest of the model: vocabularies, the warm start. */
  model: FactsSchema,
  data: DataIdentitySchema,
  evaluations: recordOf(DataIdentitySchema),
  settings: FactsSchema,
});

export type Identity = v.InferOutput<typeof IdentitySchema>;

const isDigest = (value: string | undefined): boolean => value?.startsWith('#') ?? false;

/** Lists the facts that differ. A fact that only one side has counts as `none` on the other. */
export function changedFacts(part: Change['part'], before: Facts, now: Facts): Change[] {
  return [...new Set([...Object.keys(before), ...Object.keys(now)])].flatMap((name) => {
    const [was = 'none', is = 'none'] = [ownValue(before, name), ownValue(now, name)];
    if (was === is) return [];
    const [wasShown, isShown] = [was, is].map((value) => (isDigest(value) ? 'given' : value));
    const hasValues = !isDigest(was) && !isDigest(is);
    const isPresence = was === 'none' || is === 'none';
    const how = hasValues || isPresence ? `was ${wasShown} and is now ${isShown}` : 'has changed';
    return { part, name, description: `${name} ${how}` };
  });
}

/** How `now` differs from `before`. An evaluation that only one of them has is no change. */
export function changesBetween(before: Identity, now: Identity): Change[] {
  const [was, is] = [before.computation?.description, now.computation?.description];
  const ofModel = changedFacts('model', before.model, now.model);
  // A changed vocabulary changes the computation too, and is the more informative difference to report.
  const difference = ofModel.length === 0 && was && is && describeDifference(was, is);
  const [relabelled] = changedFacts('model', before.computation?.labels ?? {}, now.computation?.labels ?? {});
  const evaluations = Object.entries(now.evaluations).flatMap(([name, { facts }]) => {
    const changes = changedFacts('evaluation', ownValue(before.evaluations, name)?.facts ?? facts, facts);
    return changes.slice(0, 1).map((change) => ({ ...change, name }));
  });
  return [
    ...ofModel,
    ...(difference
      ? [{ part: 'model' as const, name: 'computation', description: relabelled?.description ?? difference }]
      : []),
    ...changedFacts('data', before.data.facts, now.data.facts),
    ...evaluations,
    ...changedFacts('settings', before.settings, now.settings),
  ];
}

/** A short digest that identifies a finished phase once its full identity is no longer stored. */
export function keyOf({ computation, model, data, evaluations, settings }: Identity): string {
  const sorted = (record: object): unknown[] => Object.entries(record).sort(([a], [b]) => (a < b ? -1 : 1));
  const parts = [model, data.facts, settings, mapValues(evaluations, ({ facts }) => sorted(facts))].map(sorted);
  return digestOfText(JSON.stringify([computation?.description.digest, parts])).slice(0, 12);
}

/** Whether the change is to an optimizer's kind, rate or schedule, which wins over a rate that a hook had set. */
export const isRateChange = ({ part, name }: Change): boolean =>
  part === 'settings' && /^(learningRate|rate of |optimizer)/.test(name);
