import type { Tensor, Variable } from '@tensorflow/tfjs';
import { variable } from '../trace/in-function.js';

/**
 * Creates variables under a common prefix, and collects the trainable ones so that they can have their own optimizer.
 */
export class Scope {
  constructor(
    readonly name: string,
    readonly trainable: Variable[] = [],
  ) {}

  inner(name: string): Scope {
    return new Scope(`${this.name}/${name}`, this.trainable);
  }

  variable(name: string, initializer: () => Tensor, trainable = true): Variable {
    const made = variable(`${this.name}/${name}`, initializer, { trainable });
    if (trainable) this.trainable.push(made);
    return made;
  }
}
