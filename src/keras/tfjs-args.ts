import { checkOptions, is, type Rules } from '../runtime/options.js';
import { filterValues } from '../runtime/records.js';

/** Checks a call's arguments, and leaves out those that are `null`: TF.js takes them as absent. */
export function readArgs<Args extends object>(caller: string, given: Args, rules: Rules<Args>): Args {
  const args = is.object.accepts(given)
    ? (filterValues(given as Record<string, unknown>, (value) => value !== null) as Args)
    : (given ?? {});
  checkOptions(caller, args, rules);
  return args;
}
