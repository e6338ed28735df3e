// The public way to give the native engine options. It loads nothing until an engine is made.
import { checkOptions, rule } from '../../runtime/options.js';
import { ConfiguredEngine, type EngineChoice } from '../create-engine.js';

/** The options of {@link nativeEngine}. */
export interface NativeEngineOptions {
  /** `'cpu'`, `'gpu'`, or one of several, such as `'gpu:1'`. The default is the first GPU if there is one. */
  readonly device?: string | undefined;
}

const isDevice = rule(
  '"cpu", "gpu", or "gpu:" and a number',
  (value) => typeof value === 'string' && /^(cpu|gpu)(:\d+)?$/i.test(value),
);

class NativeChoice extends ConfiguredEngine {
  constructor(readonly options: NativeEngineOptions) {
    super(async (shared) =>
      (await import('#platform/engines/native/native-engine')).createNativeEngine({ ...shared, ...options }),
    );
  }
}

/** The `'native'` engine with options. Pass it wherever an engine's name is accepted. */
export function nativeEngine(options: NativeEngineOptions = {}): ConfiguredEngine {
  checkOptions('nativeEngine', options, { device: isDevice });
  return new NativeChoice(options);
}

/** Returns undefined if the choice is another engine. */
export function nativeOptionsOf(choice: EngineChoice): NativeEngineOptions | undefined {
  if (choice instanceof NativeChoice) return choice.options;
  return choice === 'native' ? {} : undefined;
}

/** TensorFlow's name for a device such as `gpu:1`. */
export function deviceName({ device }: NativeEngineOptions): string {
  const [kind, index = 0] = device?.toUpperCase().split(':') ?? [];
  return kind ? `/device:${kind}:${index}` : '';
}
