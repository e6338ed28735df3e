// Checks a hook when it is attached, since a misspelt method would otherwise never be called.
import { distance } from 'fastest-levenshtein';
import { InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, checkExactlyOne, checkOptions, is } from '../runtime/options.js';
import { describeValue, listNames, looseSpelling } from '../runtime/wording.js';
import type { Hook } from './hook.js';
import { SessionRunHook } from './session-run-hook.js';

export const HOOK_METHODS = [
  'begin',
  'afterCreateSession',
  'beforeRun',
  'onDivergence',
  'afterRun',
  'betweenRuns',
  'afterEvaluation',
  'afterCheckpoint',
  'afterExport',
  'end',
  'saveState',
  'restoreState',
  'close',
] as const satisfies readonly (keyof Hook)[];

export type HookMethod = (typeof HOOK_METHODS)[number];

// In a shorter name, a one-letter difference is as likely to be another word, such as `send` or `clone`.
const SHORTEST_NAME_WITH_TYPOS = 8;

/** Whether the hook has the method, other than as the base class's empty one. */
export function hasMethod(hook: Hook, method: HookMethod): boolean {
  return hook[method] !== undefined && hook[method] !== (SessionRunHook.prototype as Hook)[method];
}

/** The name of a plain object that has none. */
export const UNNAMED = 'hook';

export function hookName(hook: Pick<Hook, 'name'>): string {
  if (typeof hook.name === 'string' && hook.name !== '') return hook.name;
  const className = hook.constructor?.name;
  return className && className !== 'Object' ? className : UNNAMED;
}

export function checkHook(hook: Hook): void {
  if (!is.object.accepts(hook)) {
    const remedy = typeof hook === 'function' ? ' Call it, or construct it with new.' : '';
    throw new InvalidArgumentError(`A hook is an object with methods, but got ${describeValue(hook)}.${remedy}`);
  }
  const owner = `The hook "${hookName(hook)}"`;
  const present = HOOK_METHODS.filter((method) => hasMethod(hook, method));
  for (const method of present) checkArgument(`${owner}: ${method}`, hook[method], is.function);

  const others = methodNames(hook).filter((name) => !HOOK_METHODS.includes(name as HookMethod));
  refuseNearMisses(
    owner,
    hook,
    HOOK_METHODS.filter((method) => !present.includes(method)),
  );
  if (others.includes('createFromEstimator')) {
    throw new InvalidArgumentError(
      `${owner} is made from an estimator, so it stands only in an estimator's hook lists.`,
    );
  }
  if (present.length === 0 && others.length > 0) {
    throw new InvalidArgumentError(
      `${owner} has ${listNames(others)} and none of a hook's methods, which are ${listNames(HOOK_METHODS)}.`,
    );
  }

  if ('fetches' in hook && !present.includes('beforeRun') && hook.afterRun?.length === 2) {
    throw new InvalidArgumentError(
      `${owner} has "fetches", which only defineHook reads. Wrap it in defineHook, or return { fetches } from beforeRun.`,
    );
  }

  if (hook.every === undefined) return;
  const every: { steps?: number; secs?: number } = hook.every;
  checkOptions(`${owner}: "every"`, every, { steps: is.positiveInteger, secs: is.positive });
  checkExactlyOne(`${owner}: "every"`, every, ['steps', 'secs']);
}

/** Refuses a method whose name is evidently a misspelling of one in `absent`. */
export function refuseNearMisses(owner: string, object: object, absent: readonly string[]): void {
  for (const name of methodNames(object)) {
    const meant = absent.find((method) => name !== method && isNearMiss(name, method));
    if (!meant) continue;
    throw new InvalidArgumentError(`${owner} has a method "${name}", which is never called. Name it "${meant}".`);
  }
}

function isNearMiss(name: string, method: string): boolean {
  const allowedSlips = method.length >= SHORTEST_NAME_WITH_TYPOS ? 1 : 0;
  return !name.startsWith('_') && distance(looseSpelling(name), looseSpelling(method)) <= allowedSlips;
}

/** Own and inherited methods, found without calling any getter. */
export function methodNames(object: object): string[] {
  const names: string[] = [];
  for (let level = object; level && level !== Object.prototype; level = Object.getPrototypeOf(level)) {
    for (const [name, { value }] of Object.entries(Object.getOwnPropertyDescriptors(level))) {
      if (typeof value === 'function' && name !== 'constructor') names.push(name);
    }
  }
  return names;
}
