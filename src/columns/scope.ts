import type { Tensor, Variable } from '@tensorflow/tfjs';
import { variable } from '../trace/in-function.js';

/** Makes variables under a common name, and remembers the trainable ones for an optimizer of their own. */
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
