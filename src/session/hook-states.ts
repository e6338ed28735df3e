// Recognises a hook or a callback in a later process, so that it gets its own saved state and no other's.
import { digestOfText } from '../data/fingerprint.js';
import { RunMismatchError } from '../runtime/errors.js';
import type { SavedState } from '../runtime/saved-state.js';
import type { Hook } from './hook.js';
import { hookName, methodNames, UNNAMED } from './hook-checks.js';

/** The members of a hook or a callback that define its identity and its state. */
export type Stateful = Pick<Hook, 'name' | 'settings' | 'saveState' | 'restoreState'>;

export interface SavedHooks {
  /** By the hook's name and its index among the hooks of that name: `StopAtStepHook#0`. */
  readonly states: Readonly<Record<string, SavedState>>;
  /** By the same keys. 0.1.0 did not record them. */
  readonly signatures?: Readonly<Record<string, string>> | undefined;
}

export const stateKey = (name: string, index = 0): string => `${name}#${index}`;

const shortDigest = (text: string): string => digestOfText(text).slice(0, 8);

/** Objects such as tensors and writers differ from process to process, so only their presence counts. */
function settingsText(settings: unknown): string {
  const seen = new Set<unknown>();
  const plain = (_key: string, value: unknown): unknown => {
    if (typeof value === 'function' || typeof value === 'bigint' || value instanceof RegExp) return String(value);
    if (typeof value === 'number') return Number.isFinite(value) ? value : String(value);
    if (typeof value !== 'object' || value === null) return value;
    if (seen.has(value) || !(Array.isArray(value) || value.constructor === Object)) return 'object';
    seen.add(value);
    return Array.isArray(value)
      ? value
      : Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
  };
  return JSON.stringify(settings, plain) ?? '';
}

const codeOf = (hook: object, methods = methodNames(hook)): string =>
  methods.map((method) => String(Reflect.get(hook, method))).join('\n');

/** Equal for a hook of the same name and settings in any process. An unnamed hook is also known by its code. */
export function signatureOf(hook: Stateful): string {
  const name = hookName(hook);
  return `${name}:${shortDigest(settingsText(hook.settings) + (name === UNNAMED ? codeOf(hook) : ''))}`;
}

interface Entry {
  readonly name: string;
  /** Two digests: one that is equal for an unchanged hook, and one that is still equal after an edit. */
  readonly marks: readonly (string | undefined)[];
}

interface Keeper extends Entry {
  readonly hook: Stateful;
  readonly methods: Stateful;
}

interface Stored extends Entry {
  readonly state: SavedState;
}

function keeperOf(hook: Stateful, methods: Stateful): Keeper {
  const name = hookName(hook);
  const unchanged = hook.settings === undefined ? codeOf(hook) : settingsText(hook.settings);
  const edited = name === UNNAMED ? codeOf(hook, ['saveState', 'restoreState']) : '';
  return { name, hook, methods, marks: [shortDigest(unchanged), shortDigest(edited)] };
}

/** The states of one list of hooks or callbacks. */
export class HookStates {
  readonly #keepers: readonly Keeper[];
  /** States that no hook claimed. They stay in the checkpoints, since a later call may have their hooks again. */
  #unclaimed: readonly Stored[] = [];

  /** `methods` are what to call in place of the hook's own. */
  constructor(hooks: readonly { readonly hook: Stateful; readonly methods: Stateful }[]) {
    const stateful = hooks.filter(({ methods }) => methods.saveState || methods.restoreState);
    this.#keepers = stateful.map(({ hook, methods }) => keeperOf(hook, methods));
  }

  async save(): Promise<Required<SavedHooks>> {
    const entries: Stored[] = [];
    for (const { name, marks, methods } of this.#keepers) {
      entries.push({ name, marks, state: (await methods.saveState?.()) as SavedState });
    }
    const counts = new Map<string, number>();
    const keyed = [...entries, ...this.#unclaimed].map((entry) => {
      const index = counts.get(entry.name) ?? 0;
      counts.set(entry.name, index + 1);
      return [stateKey(entry.name, index), entry] as const;
    });
    return {
      states: Object.fromEntries(keyed.map(([key, { state }]) => [key, state])),
      signatures: Object.fromEntries(keyed.map(([key, { marks }]) => [key, marks.join('.')])),
    };
  }

  /** Throws now what `restore` would throw, so that a caller can refuse before it changes anything. */
  check(saved: SavedHooks): void {
    this.#match(saved);
  }

  /** A saved `undefined` is passed on only in a recovery, because a new hook is in that state already. */
  async restore(saved: SavedHooks, { isRecovery }: { readonly isRecovery: boolean }): Promise<void> {
    const { matches, unclaimed } = this.#match(saved);
    this.#unclaimed = unclaimed.filter(({ state }) => state !== undefined);
    for (const keeper of this.#keepers) {
      const match = matches.get(keeper);
      if (!match || (match.state === undefined && !(isRecovery && keeper.methods.saveState))) continue;
      await keeper.methods.restoreState?.(structuredClone(match.state));
    }
  }

  /** Pairs the unchanged hooks with their states first, and then the edited ones. */
  #match({ states, signatures }: SavedHooks): { matches: Map<Keeper, Stored>; unclaimed: Stored[] } {
    const matches = new Map<Keeper, Stored>();
    let unclaimed = Object.entries(states).map(([key, state]): Stored => {
      const marks = signatures?.[key]?.split('.') ?? [];
      return { name: key.slice(0, key.lastIndexOf('#')), marks: marks.length === 2 ? marks : [], state };
    });
    for (const level of [0, 1]) {
      for (const keeper of this.#keepers) {
        if (matches.has(keeper)) continue;
        const isAlike = ({ name, marks }: Entry): boolean =>
          name === keeper.name && (marks.length === 0 ? level === 1 : marks[level] === keeper.marks[level]);
        const rivals = this.#keepers.filter((other) => !matches.has(other) && isAlike(other));
        const candidates = unclaimed.filter(isAlike);
        if (candidates.every(({ state }) => state === undefined) && rivals.length !== candidates.length) continue;
        // Hooks with equal settings are interchangeable, and one whose settings have changed may start afresh.
        if (rivals.length !== candidates.length && keeper.hook.settings === undefined) throw ambiguity(keeper.name);
        if (rivals.length !== candidates.length && level === 1) continue;
        matches.set(keeper, candidates[0]!);
        unclaimed = unclaimed.filter((each) => each !== candidates[0]);
      }
    }
    return { matches, unclaimed };
  }
}

function ambiguity(name: string): RunMismatchError {
  const which = name === UNNAMED ? 'unnamed hooks or callbacks' : `hooks or callbacks named "${name}"`;
  return new RunMismatchError(
    `The number of ${which} that save state has changed since the checkpoint, so it is not known which state ` +
      'belongs to which. Give each added one a "name" of its own, and leave the others as they were.',
    'hooks',
  );
}
