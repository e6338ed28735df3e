// Puts our gradients on TF.js's tape where its own are wrong, missing or wasteful. Its registry of gradients is left
// alone: a registered gradient cannot have an optional input, nor know which op its kernel ran in.
import * as tf from '@tensorflow/tfjs';
import { filterValues } from '../../runtime/records.js';
import { Patches } from '../internals.js';
import { ARITHMETIC, softmaxCrossEntropy } from './arithmetic.js';
import { MOVEMENT } from './movement.js';
import { PRODUCTS } from './products.js';
import type { GradientRules, InputGradients, Inputs } from './rule.js';
import { WINDOWS } from './windows.js';

const GRADIENT_RULES: GradientRules = { ...ARITHMETIC, ...MOVEMENT, ...PRODUCTS, ...WINDOWS };

/** Kernels that give booleans or indices. No gradient flows through them, and TF.js fails where it has none. */
const OFF_TAPE_KERNELS: ReadonlySet<string> = new Set([
  'Equal',
  'NotEqual',
  'Less',
  'LessEqual',
  'Greater',
  'GreaterEqual',
  'LogicalAnd',
  'LogicalOr',
  'LogicalNot',
  'Any',
  'All',
  'IsNan',
  'IsInf',
  'IsFinite',
  'ArgMax',
  'ArgMin',
  'SearchSorted',
]);

/** Ops that hide a fused kernel behind a gradient of their own. The kernel goes on the tape instead, for our rule. */
const FUSED_OPS = new Set(['fusedMatMul__op', 'fusedConv2d__op', 'fusedDepthwiseConv2d__op']);

type CustomFunction = (...inputsAndSave: unknown[]) => { value: tf.Tensor };
type CustomGradient = (dy: tf.Tensor, saved: tf.Tensor[]) => InputGradients;

/** The private methods through which TF.js's engine writes its tape. */
interface TapeWriter {
  customGrad(define: CustomFunction): (...inputs: tf.Tensor[]) => tf.Tensor;
  getTensorsForGradient(kernel: string, inputs: tf.NamedTensorMap, outputs: tf.Tensor[]): tf.Tensor[];
  addTapeNode(
    kernel: string,
    inputs: tf.NamedTensorMap,
    outputs: tf.Tensor[],
    gradient: CustomGradient | null,
    saved: tf.Tensor[],
    attrs: object,
  ): void;
}

/** Drops the optional inputs that were left out, on which TF.js's tape would fail. */
const present = (inputs: tf.NamedTensorMap): tf.NamedTensorMap => filterValues(inputs, Boolean);

function correct(original: TapeWriter): TapeWriter {
  const engine = tf.engine();
  return {
    customGrad: (define) =>
      FUSED_OPS.has(engine.state.activeScope?.name)
        ? (...inputs) => define(...inputs, () => {}).value
        : original.customGrad.call(engine, define),

    getTensorsForGradient(kernel, inputs, outputs) {
      if (OFF_TAPE_KERNELS.has(kernel)) return [];
      if (GRADIENT_RULES[kernel]) return [...Object.values(present(inputs)), ...outputs];
      return original.getTensorsForGradient.call(engine, kernel, inputs, outputs);
    },

    addTapeNode(kernel, given, outputs, custom, saved, attrs) {
      if (OFF_TAPE_KERNELS.has(kernel)) return;
      const inputs = present(given);
      const gradient = kernel === 'softmaxCrossEntropy__op' ? softmaxCrossEntropy : custom;
      original.addTapeNode.call(engine, kernel, inputs, outputs, gradient, saved, attrs);

      const rule = GRADIENT_RULES[kernel];
      if (!rule) return;
      const names = Object.keys(inputs);
      const forward = {
        inputs: Object.fromEntries(names.map((name, index) => [name, saved[index]])) as Inputs,
        outputs: saved.slice(names.length),
        attrs: attrs as never,
        scopes: engine.state.scopeStack.map(({ name }) => name),
      };
      engine.state.activeTape.at(-1)!.gradient = (used) => {
        const dys = [used].flat().map((dy, index) => dy ?? tf.fill(outputs[index]!.shape, 0, 'float32'));
        return rule({ ...forward, dy: dys[0]!, dys });
      };
    },
  };
}

/** Whatever `body` puts on the tape gets the corrected gradients. Afterwards TF.js is as it was. */
export function withCorrectedGradients<Result>(body: () => Result): Result {
  const engine = tf.engine() as unknown as TapeWriter;
  const { customGrad, getTensorsForGradient, addTapeNode } = engine;
  const corrected = correct({ customGrad, getTensorsForGradient, addTapeNode });
  return Patches.during((patches) => {
    for (const [method, value] of Object.entries(corrected)) patches.define(engine, method, { value });
    return body();
  });
}
