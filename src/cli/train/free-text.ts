// Detects columns of free text, chooses their vocabularies, and tests whether they predict the label.
import { termLister, termsOf, wordsOf } from '../../data/table/categories.js';
import { clamp } from '../../runtime/numbers.js';
import type { Feature } from '../recipe.js';
import { type CategoryColumn, cellFormatOf, countCategories } from './loaded-table.js';

type WordsFeature = Extract<Feature, { kind: 'words' }>;

/** In free text, at least this share of the rows hold a text that occurs once or twice. */
const LEAST_RARE_SHARE = 1 / 3;
/**
 * A word, or a pair of words, is kept if it is in this many of the sampled texts. A model has a slot for each term that
 * it reads.
 */
const WORDS = {
  fewest: 3,
  fewestPairs: 5,
  most: 20_000,
  sampleRows: 20_000,
  sampleLength: 2000,
  fewestSlots: 48,
  mostSlots: 256,
};
/** A term's mean residual is shrunk as if it had been 0 in this many more rows. */
const PRIOR_ROWS = 5;
/** The z-score that about one column of meaningless text in a hundred would reach. */
const LEAST_EVIDENCE = 2.3;

/**
 * A column is free text if most of its cells have several words, and too few cells repeat to be categories. That
 * includes lists of tags, such as `drama|war`.
 */
export function isFreeText(column: CategoryColumn, trainRows: Int32Array): boolean {
  const counts = countCategories(column, trainRows);
  const filled = trainRows.filter((row) => column.values[row]! > 0);
  const shareOf = (test: (id: number) => boolean) =>
    filled.filter((row) => test(column.values[row]!)).length / filled.length;
  const hasWords = (id: number) =>
    wordsOf(column.categories[id]!.slice(0, 100)).filter((word) => /\p{L}/u.test(word)).length > 1;
  const isProse = (id: number) => /[\s,;|]|[^\0-\u024f]/u.test(column.categories[id]!) && hasWords(id);
  return shareOf((id) => counts[id]! <= 2) > LEAST_RARE_SHARE && shareOf(isProse) > 0.5;
}

/** Returns `undefined` if no word is common enough to learn. */
export function wordsFeatureOf(column: CategoryColumn, trainRows: Int32Array): WordsFeature | undefined {
  const { source, categories, values } = column;
  const sample = trainRows.subarray(0, WORDS.sampleRows);
  const counts = new Map<string, number>();
  for (const row of sample) {
    for (const term of termsOf(categories[values[row]!]!.slice(0, WORDS.sampleLength)))
      counts.set(term, (counts.get(term) ?? 0) + 1);
  }
  const vocabulary = [...counts]
    .filter(
      ([term, count]) => count >= (term.includes(' ') ? WORDS.fewestPairs : WORDS.fewest) && count < sample.length,
    )
    .sort(([a, first], [b, second]) => second - first || (a < b ? -1 : 1))
    .slice(0, WORDS.most)
    .map(([term]) => term)
    .sort();
  if (vocabulary.length === 0) return undefined;
  const list = termLister(vocabulary, WORDS.mostSlots);
  const lengths = sample
    .subarray(0, 2000)
    .map((row) => list(categories[values[row]!]!).filter(Boolean).length)
    .sort();
  // Terms beyond the last slot are dropped, so there are slots to spare for longer texts.
  const usual = lengths[Math.floor(0.95 * lengths.length)]!;
  const slots = clamp(8 * Math.ceil(usual / 6), WORDS.fewestSlots, WORDS.mostSlots);
  return { kind: 'words', ...cellFormatOf(source), vocabulary, slots };
}

/**
 * Whether the text predicts the `residuals` of the other columns, which have a value for each of the `rows`. Names
 * and addresses do not, and a model would learn noise from them. Each row is predicted from the earlier ones alone.
 */
export function isInformative(
  feature: WordsFeature,
  column: CategoryColumn,
  rows: Int32Array,
  residuals: readonly Float64Array[],
): boolean {
  const list = termLister(feature.vocabulary, feature.slots);
  const texts = Array.from(rows, (row) => list(column.categories[column.values[row]!]!).filter(Boolean));
  return residuals.some((residual) => {
    const totals = new Map(feature.vocabulary.map((term) => [term, { sum: 0, count: PRIOR_ROWS }]));
    let [agreement, variance] = [0, 0];
    for (const [row, terms] of texts.entries()) {
      let prediction = 0;
      for (const total of terms.map((term) => totals.get(term)!)) {
        prediction += total.sum / total.count++ / Math.sqrt(terms.length);
        total.sum += residual[row]!;
      }
      agreement += prediction * residual[row]!;
      variance += (prediction * residual[row]!) ** 2;
    }
    return agreement > LEAST_EVIDENCE * Math.sqrt(variance);
  });
}
