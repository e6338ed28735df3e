// Random numbers and other values that a function computes on the host while it is traced. They are valid only as a
// variable's initial value, since in a step they would be frozen as constants.
import * as tf from '@tensorflow/tfjs';
import type { TraceError } from '../../runtime/errors.js';
import type { Value } from '../../runtime/value.js';
import { describeValue } from '../../runtime/wording.js';
import { CallSite, errorAt } from '../call-site.js';
import { Patches, runningOps, tfjsEngine } from '../internals.js';
import type { Recording } from '../recording.js';
import { Replay } from '../replay.js';
import { valueToTensor } from '../tensors.js';
import { mapOperands, TracedTensor } from '../traced-tensor.js';
import { type Initial, runInitializer, seededRandom } from './initializers.js';
import { StandIn } from './stand-in.js';

const REPLACEMENTS: Readonly<Record<string, string>> = {
  randomNormal: 'random.normal()',
  truncatedNormal: 'random.truncatedNormal()',
  randomUniform: 'random.uniform()',
};

export class Draws {
  readonly #recording: Recording;
  readonly #random: () => number;
  #refusal: (() => TraceError) | undefined;

  constructor(recording: Recording) {
    this.#recording = recording;
    this.#random = seededRandom(recording.options.seed, '');
  }

  /** `Math.random` while tracing. The tensor that a TF.js op makes from it may still become an initial value. */
  next(): number {
    const ops = runningOps();
    const op = ops.at(-1);
    if (!op) throw frozenRandomness('Math.random()', 'random.uniform()', new CallSite());
    const isReplacedByRandomNode = op === 'multinomial' || ops.at(-2) === 'dropout';
    if (!isReplacedByRandomNode && !this.#refusal) {
      const site = new CallSite();
      this.#refusal = () => frozenRandomness(`tf.${op}()`, REPLACEMENTS[op] ?? 'the functions in random', site);
    }
    return this.#random();
  }

  /** Why the tensor that is being made cannot be part of a step, if numbers were drawn for it. */
  takeRefusal(): (() => TraceError) | undefined {
    const refusal = this.#refusal;
    this.#refusal = undefined;
    return refusal;
  }

  /**
   * Runs `initialize` now, while what it closes over is as the user meant it. If the result depends on the seed, which
   * is not known yet, the value for another seed comes from recording the function again.
   */
  initialFrom(initialize: () => tf.Tensor, randomName = ''): Initial {
    const { options, variables } = this.#recording;
    let isSeeded = false;
    const replay = new Replay(({ provenance: { origin } }) => {
      if (origin.kind !== 'variable') throw errorAt("A variable's initial value cannot depend on a batch or a step.");
      isSeeded = true;
      return variables.initialValue(origin.name, options.seed);
    });
    const real = (tensor: tf.Tensor): tf.Tensor => {
      const traced = StandIn.is(tensor) ? variables.current(tensor) : tensor;
      if (!TracedTensor.is(traced)) return traced;
      isSeeded ||= traced.provenance.refusal !== undefined;
      return valueToTensor(replay.valueOf(traced));
    };
    const random = seededRandom(options.seed, randomName);
    const draw = (): number => {
      isSeeded = true;
      return random();
    };
    const value = Patches.during((patches): Value => {
      const engine = tfjsEngine();
      const runKernel = engine.runKernel.bind(engine);
      patches.set(engine, 'runKernel', (name, operands, attrs) => runKernel(name, mapOperands(operands, real), attrs));
      return runInitializer(draw, () => real(checkIsTensor(initialize())));
    });
    return (seed, name) => {
      if (!isSeeded || seed === options.seed) return value;
      return options.redraw(seed).variables.declaredValue(name) ?? value;
    };
  }
}

function checkIsTensor(result: unknown): tf.Tensor {
  if (result instanceof tf.Tensor) return result;
  throw errorAt(`An initializer must return a tensor, such as tf.scalar(0), but returned ${describeValue(result)}.`);
}

function frozenRandomness(call: string, replacement: string, site: CallSite): TraceError {
  return errorAt(
    `${call} runs once, when the step is built, so every step would get the same numbers. Use ${replacement} from ` +
      'hookstep for fresh ones, or variable(name, () => ...) for an initial value.',
    site,
  );
}
