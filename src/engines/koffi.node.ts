// The one place that loads koffi, the optional package through which the engines call native code.
import nodeModule from 'node:module';
import type * as KoffiExports from 'koffi';

export type Koffi = typeof KoffiExports;

/** A `require` that bundlers cannot follow, because koffi is optional and holds a binary that they cannot bundle. */
function hiddenRequire(): NodeJS.Require {
  // A CommonJS bundle has `__filename` in place of `import.meta.url`.
  return Reflect.get(nodeModule, 'createRequire')(import.meta.url ?? __filename);
}

/** The file that a worker thread requires to get koffi. Throws if koffi is not installed. */
export function koffiPath(): string {
  return hiddenRequire().resolve('koffi');
}

/** Throws if koffi is not installed, or cannot be loaded on this platform. */
export function loadKoffi(): Koffi {
  return hiddenRequire()(koffiPath());
}
