import { activeRecording } from './active.js';
import type { Patches } from './internals.js';
import type { Recording } from './recording.js';

type Method<Target, Key extends keyof Target> = Extract<Target[Key], (...args: never[]) => unknown>;

/** One call of a diverted method. */
interface Diversion<Target, Key extends keyof Target> {
  readonly recording: Recording;
  readonly self: Target;
  original(...args: Parameters<Method<Target, Key>>): ReturnType<Method<Target, Key>>;
}

/** Replaces a method while a recording is active. An initializer that runs in between gets the original. */
export function divert<Target extends object, Key extends keyof Target>(
  patches: Patches,
  target: Target,
  key: Key,
  replacement: (call: Diversion<Target, Key>, ...args: Parameters<Method<Target, Key>>) => unknown,
): void {
  const method = target[key] as (...args: unknown[]) => ReturnType<Method<Target, Key>>;
  function diverted(this: Target, ...args: Parameters<Method<Target, Key>>): unknown {
    const recording = activeRecording();
    const original = method.bind(this);
    return recording ? replacement({ recording, self: this, original }, ...args) : original(...args);
  }
  patches.set(target, key, diverted as Target[Key]);
}
