// The variables of one model, by name. Its modes and their traces share one store.
import { log } from '../runtime/logger.js';
import { formatType, sameShape, Value } from '../runtime/value.js';
import { GLOBAL_STEP } from '../runtime/variables.js';
import { errorAt } from './call-site.js';
import type { TracedVariable } from './trace.js';
import { NameHistory } from './variables/name-history.js';

export class VariableStore {
  /** What earlier traces called each layer. For tracing's own use. */
  readonly history = new NameHistory();
  readonly #variables = new Map<string, TracedVariable>();
  readonly #warnings = new Set<string>();

  constructor() {
    const initialValue = () => Value.scalar(0, 'int32');
    this.declare({ name: GLOBAL_STEP, shape: [], dtype: 'int32', role: 'step', trainable: false, initialValue });
  }

  get(name: string): TracedVariable | undefined {
    return this.#variables.get(name);
  }

  /** In the order they were made. The list only grows. */
  list(): readonly TracedVariable[] {
    return [...this.#variables.values()];
  }

  /** Adds the variable, unless an earlier trace declared an identical one. */
  declare(variable: TracedVariable): void {
    const known = this.#variables.get(variable.name);
    if (!known) {
      this.#variables.set(variable.name, variable);
    } else if (known.role !== variable.role) {
      throw errorAt(`The name "${variable.name}" is taken by one of hookstep's own variables. Choose another.`);
    } else if (known.dtype !== variable.dtype || !sameShape(known.shape, variable.shape)) {
      throw errorAt(
        `The variable "${variable.name}" was ${formatType(known)} when the function first ran, and is now ` +
          `${formatType(variable)}. A variable cannot change with the batch or the mode: give an input's fixed ` +
          'dimensions their size, and name any layer that exists in only some modes.',
      );
    }
  }

  /** A layer may be frozen and thawed between traces. */
  setTrainable(name: string, trainable: boolean): void {
    Object.assign(this.#variables.get(name)!, { trainable });
  }

  /** A function is traced many times, and one warning on each `topic` is enough. */
  warnOnce(topic: string, message: () => string): void {
    if (this.#warnings.has(topic)) return;
    this.#warnings.add(topic);
    log.warn(message());
  }
}
