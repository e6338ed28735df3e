// Converts text to a model's input: a category, where `Male`, `MALE` and `male.` are the same, or a list of words.
import type { TableCell } from './types.js';

/**
 * A key that is equal for all spellings of one word. One-letter codes keep their case, which may be all that
 * distinguishes them.
 */
export function spellingKey(category: string): string {
  const tidy = category
    .normalize('NFKC')
    .replace(/\s+/g, ' ')
    .replace(/(?<=\p{L})\.$/u, '');
  return tidy.length > 1 ? tidy.toLowerCase() : tidy;
}

/** Converts a cell to a category. A number gives the same category however it was written. */
export function categoryOf(cell: TableCell): string {
  return Number.isNaN(cell) ? '' : String(cell);
}

/**
 * Returns a function that finds a cell's category in the vocabulary: `''` for a missing cell, and `undefined` if it is
 * not there.
 */
export function categoryMatcher(
  vocabulary: readonly string[],
  isExact: boolean,
): (cell: TableCell) => string | undefined {
  const known = new Set(['', ...vocabulary]);
  const bySpelling = new Map(isExact ? [] : vocabulary.map((each) => [spellingKey(each), each]));
  return (cell) => {
    const category = categoryOf(cell);
    return known.has(category) ? category : bySpelling.get(spellingKey(category));
  };
}

/** In scripts that have no spaces, each character counts as a word, and so does an emoji. */
const SINGLE_CHARACTER_WORD = String.raw`[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{Extended_Pictographic}]`;
const WORD = new RegExp(
  String.raw`${SINGLE_CHARACTER_WORD}|(?:(?!${SINGLE_CHARACTER_WORD})[\p{L}\p{M}\p{N}])+(?:'\p{L}+)?`,
  'gu',
);

export function wordsOf(text: string): string[] {
  return text.normalize('NFKC').toLowerCase().replaceAll('’', "'").match(WORD) ?? [];
}

/** The different words of a text, and then its pairs of neighbouring words, such as `not good`. */
export function termsOf(text: string): Set<string> {
  const words = wordsOf(text);
  const terms = new Set(words);
  for (let index = 1; index < words.length; index++) terms.add(`${words[index - 1]} ${words[index]}`);
  return terms;
}

/**
 * Returns a function that lists a text's terms that are in the vocabulary, cut or filled with `''` to `slots` of them.
 */
export function termLister(vocabulary: readonly string[], slots: number): (text: string) => string[] {
  // The vocabulary's own strings are returned, so that a million lists share them.
  const known = new Map(vocabulary.map((term) => [term, term]));
  return (text) => {
    const terms = [...termsOf(text)].flatMap((term) => known.get(term) ?? []);
    return Array.from({ length: slots }, (_, index) => terms[index] ?? '');
  };
}
