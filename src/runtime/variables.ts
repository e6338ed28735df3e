import type { TensorType } from './value.js';

/** The name of the step counter, as a variable and as a fetch. */
export const GLOBAL_STEP = 'global_step';

/** In a `learningRate` variable, this leaves the optimizer to its own rate or schedule. */
export const UNSET_RATE = -1;

/**
 * What a variable is for. Only `model` variables are exported, quantized and counted as parameters.
 * - `model`: a layer's weight or a user's variable, trainable or not.
 * - `optimizer`: a slot or a counter.
 * - `learningRate`: an optimizer's rate as set by `setLearningRate`; `UNSET_RATE` until then.
 * - `average`: the running average of the model variable `averageOf`.
 * - `step`: the low 32 bits of the global step. The exact step is kept outside the engine.
 */
export type VariableRole = 'model' | 'optimizer' | 'learningRate' | 'average' | 'step';

/** A variable without its value. */
export interface VariableInfo extends TensorType {
  readonly name: string;
  readonly role: VariableRole;
  readonly trainable: boolean;
  readonly averageOf?: string;
}
