// Categories as people type them: `Male`, `MALE` and `male.` are one.
import type { TableCell } from '../index.js';
import { warn } from './logging.js';
import { counted, quoted, someOf } from './output.js';
import type { Feature, Label } from './recipe.js';

/** Equal for spellings of one word. In a code of one letter, case may be all that there is. */
export function spellingKey(category: string): string {
  const tidy = category
    .normalize('NFKC')
    .replace(/\s+/g, ' ')
    .replace(/(?<=\p{L})\.$/u, '');
  return tidy.length > 1 ? tidy.toLowerCase() : tidy;
}

/** A number stands for the same category however it was written. */
export function categoryOf(cell: TableCell): string {
  return Number.isNaN(cell) ? '' : String(cell);
}

/** Numbers categories as they are met. 0 is the gap. */
export class CategoryIds {
  readonly #ids = new Map([['', 0]]);

  get size(): number {
    return this.#ids.size;
  }

  of(category: string): number {
    const id = this.#ids.get(category) ?? this.#ids.size;
    if (id === this.#ids.size) this.#ids.set(category, id);
    return id;
  }

  list(): string[] {
    return [...this.#ids.keys()];
  }
}

type CategoricalColumn = Extract<Feature | Label, { kind: 'categorical' }>;

const UNSEEN_EXAMPLES = 3;

/** Maps the cells of a later table to the categories of training, and keeps count of those that are new. */
export class CategoryMatcher {
  unseenCount = 0;
  readonly #column: CategoricalColumn;
  readonly #known: ReadonlySet<string>;
  readonly #bySpelling: ReadonlyMap<string, string>;
  readonly #examples = new Set<string>();

  constructor(column: CategoricalColumn) {
    this.#column = column;
    this.#known = new Set(column.vocabulary);
    this.#bySpelling = new Map(column.isExact ? [] : column.vocabulary.map((each) => [spellingKey(each), each]));
  }

  /** An unseen category becomes a gap, which is all that a model can make of it. */
  match(cell: TableCell): string {
    const category = categoryOf(cell);
    const match = category === '' || this.#known.has(category) ? category : this.#bySpelling.get(spellingKey(category));
    if (match !== undefined) return match;
    this.unseenCount++;
    if (this.#examples.size < UNSEEN_EXAMPLES) this.#examples.add(category);
    return '';
  }

  warnOfUnseen(consequence: string): void {
    if (this.unseenCount === 0) return;
    warn(
      `${quoted(this.#column.name)} has a category that the model did not learn in ${counted(this.unseenCount, 'row')}, ` +
        `such as ${someOf([...this.#examples])}. ${consequence}`,
    );
  }
}
