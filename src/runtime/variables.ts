import type { TensorType } from './value.js';

/** The name of the step counter, as a variable and as a fetch. */
export const GLOBAL_STEP = 'global_step';

/**
 * A `learningRate` variable holds a fixed rate or, if it is negative, a factor on the optimizer's own rate or schedule.
 * This is the factor 1. Multiplying the variable scales the rate in either case.
 */
export const UNSET_RATE = -1;

/** The end of the name of the variable that holds the global step at which an optimizer's schedule began. */
export const SCHEDULE_START = '/schedule_start';

/** Only an optimizer with a schedule has this variable, and 0.1.0 had none. Where it is absent, it counts as 0. */
export const isScheduleStart = (name: string): boolean => name.endsWith(SCHEDULE_START);

/** The end of the name of the variable that counts the steps in the open window of `accumulateGradients`. */
export const ACCUMULATED_STEPS = '/accumulated_steps';

/** The end of the name of the update op that applies that window's gradients, however few they are. */
export const FLUSH = '/flush';

/**
 * What a variable is for. Only `model` variables are exported, quantized and counted as parameters.
 * - `model`: a layer's weight or a user's variable, trainable or not.
 * - `optimizer`: a slot or a counter.
 * - `learningRate`: the rate or factor that hooks and callbacks have set for an optimizer, or else `UNSET_RATE`.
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
