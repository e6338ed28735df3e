// A vocabulary decides what each weight means, so weights are used only with the vocabularies that trained them.
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import { digestOfText } from '../data/fingerprint.js';
import type { Output } from '../exports/predictions.js';
import { changedFacts } from '../run/identity.js';
import type { Facts } from '../run/known-data.js';
import { runRecordOf } from '../run/record.js';
import { listChanges } from '../run/rules.js';
import { RunMismatchError } from '../runtime/errors.js';
import { filterValues } from '../runtime/records.js';
import type { Json } from '../runtime/saved-state.js';

const LONGEST_SHOWN = 60;

function describe(words: unknown): string {
  const text = JSON.stringify(words);
  return text.length <= LONGEST_SHOWN ? text : `#${digestOfText(text)}`;
}

/** A vocabulary column may be anywhere in an encoder's spec: inside an embedding, or one of a cross. */
function inSpec(spec: unknown): [string, string][] {
  if (typeof spec !== 'object' || spec === null) return [];
  const { type, of, options } = spec as {
    type?: string;
    of?: string;
    options?: { name?: string; vocabularyList?: Json };
  };
  if (type !== 'vocabulary') return Object.values(spec).flatMap(inSpec);
  return [[`the vocabulary of the column "${options?.name ?? of}"`, describe(options?.vocabularyList)]];
}

/** Collects the vocabularies of the feature columns with these encoder specs, and of the string predictions. */
export function vocabulariesOf(specs: Iterable<Json | undefined>, outputs: readonly Output[]): Facts {
  const predicted = outputs.flatMap(({ key = 'the prediction', vocabulary }): [string, string][] =>
    vocabulary ? [[`the vocabulary of ${key === 'className' ? 'the labels' : `"${key}"`}`, describe(vocabulary)]] : [],
  );
  return Object.fromEntries([...[...specs].flatMap(inSpec), ...predicted]);
}

/** Refuses a checkpoint that was trained with a different version of one of these vocabularies. */
export function checkVocabularies(checkpoint: Checkpoint, vocabularies: Facts): void {
  if (Object.keys(vocabularies).length === 0) return;
  const trained = runRecordOf(checkpoint)?.identity.model ?? {};
  const shared = (ours: Facts, theirs: Facts): Facts => filterValues(ours, (_, name) => Object.hasOwn(theirs, name));
  const changes = changedFacts('model', shared(trained, vocabularies), shared(vocabularies, trained));
  if (changes.length === 0) return;
  throw new RunMismatchError(
    `The checkpoint of step ${checkpoint.globalStep} was trained with another vocabulary, so its weights would be ` +
      `given the wrong meanings.${listChanges(changes)}\nUse the vocabulary of training, in the same order, or train ` +
      "in another folder. To use the weights anyway, set ifChanged: 'continue' in the config.",
    'model',
  );
}
