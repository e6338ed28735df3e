import { is } from '../runtime/options.js';

/** TF.js takes an argument that is `null` as absent, and code that was written for it may rely on that. */
export function withoutNulls<Args extends object>(args: Args): Args {
  if (!is.object.accepts(args)) return args ?? ({} as Args);
  return Object.fromEntries(Object.entries(args).filter(([, value]) => value !== null)) as Args;
}
