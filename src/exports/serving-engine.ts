// Runs an export's graphs on its weights. It needs no session, because no variable changes and there are no hooks.
import type { Checkpoint } from '../checkpoint/checkpoint.js';
import type { Engine, Program } from '../engines/engine.js';
import type { Node, NodeOf } from '../graph/graph.js';
import { RANDOM_KEY_INPUT, STEP_INPUT } from '../graph/random.js';
import { type Feed, Value } from '../runtime/value.js';
import { GLOBAL_STEP } from '../runtime/variables.js';

export class ServingEngine {
  readonly #engine: Engine;
  readonly #step: Value;
  readonly #programs = new Map<readonly Node[], Promise<Program>>();

  /** Takes ownership of `engine`, and disposes it in `dispose`. */
  constructor(engine: Engine, weights: Checkpoint) {
    this.#engine = engine;
    this.#step = Value.scalar(weights.globalStep);
    engine.write(GLOBAL_STEP, Value.scalar(weights.globalStep, 'int32'));
    for (const { name, value } of weights.variables.values()) engine.write(name, value);
  }

  /** Compiles `outputs` when it first sees them. */
  async run(outputs: readonly Node[], randomKey: Int32Array, feed: (input: NodeOf<'input'>) => Feed): Promise<Value[]> {
    if (!this.#programs.has(outputs)) this.#programs.set(outputs, this.#engine.compile(outputs));
    const program = await this.#programs.get(outputs)!;
    program.run(
      program.inputs.map((input) => {
        if (input.attrs.name === RANDOM_KEY_INPUT) return new Value([2], 'int32', randomKey);
        return input.attrs.name === STEP_INPUT ? this.#step : feed(input);
      }),
    );
    return outputs.map((node) => new Value(node.shape, node.dtype, program.read(node)));
  }

  dispose(): void {
    this.#engine.dispose();
  }
}
