import * as tf from '@tensorflow/tfjs';
import type { TensorType } from '../../runtime/value.js';
import { errorAt } from '../call-site.js';
import { tfjsEngine } from '../internals.js';

/** A variable that was made inside a traced function. It has no storage: its value lives in an engine. */
export class StandIn extends tf.Variable {
  readonly #isStandIn = true;

  constructor({ shape, dtype }: TensorType, trainable: boolean, name: string) {
    super({ shape, dtype } as tf.Tensor, trainable, name, tfjsEngine().nextTensorId());
  }

  static {
    Object.defineProperty(StandIn.prototype, 'dataId', {
      get(this: StandIn) {
        throw errorAt(
          `"${this.name}" was made inside a graph or model function, so its value is in the session. Fetch it, ` +
            'call getVariable() with its name, or build the layer or variable outside the function.',
        );
      },
      set() {},
    });
  }

  /** Use this instead of `instanceof`, which TF.js overrides to match anything that looks like a variable. */
  static is(value: object): value is StandIn {
    return #isStandIn in value && value.#isStandIn;
  }
}
