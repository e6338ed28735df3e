// The public way to give the native engine options. It loads nothing until an engine is made.
import { checkOptions, rule } from '../../runtime/options.js';
import type { EngineChoice } from '../create-engine.js';
import type { EngineFactory } from '../engine.js';

/** The options of {@link nativeEngine}. */
export interface NativeEngineOptions {
  /** `'cpu'`, `'gpu'`, or one of several, such as `'gpu:1'`. The default is the first GPU if there is one. */
  readonly device?: string | undefined;
}

const isDevice = rule(
  '"cpu", "gpu", or "gpu:" and a number',
  (value) => typeof value === 'string' && /^(cpu|gpu)(:\d+)?$/i.test(value),
);

const optionsByFactory = new WeakMap<EngineFactory, NativeEngineOptions>();

/** The engine `'native'` with options. It stands wherever an engine's name may. */
export function nativeEngine(options: NativeEngineOptions = {}): EngineFactory {
  checkOptions('nativeEngine', options, { device: isDevice });
  const factory: EngineFactory = async (shared) =>
    (await import('#platform/engines/native/native-engine')).createNativeEngine({ ...shared, ...options });
  optionsByFactory.set(factory, options);
  return factory;
}

/** Absent when the choice is another engine. */
export function nativeOptionsOf(choice: EngineChoice): NativeEngineOptions | undefined {
  if (typeof choice === 'function') return optionsByFactory.get(choice);
  return choice === 'native' ? {} : undefined;
}

/** `gpu:1` as TensorFlow spells it. */
export function deviceName({ device }: NativeEngineOptions): string {
  const [kind, index = 0] = device?.toUpperCase().split(':') ?? [];
  return kind ? `/device:${kind}:${index}` : '';
}
