export {
  assign,
  assignAdd,
  feedable,
  forwardUpdates,
  globalStep,
  group,
  named,
  regularizationLoss,
  stopGradient,
  variable,
} from './in-function.js';
/** Random tensors that are fresh on each step, and keyed by the seed and the step. */
export * as random from './random.js';
export type { TextInput, UpdateOp } from './trace.js';
export { trainableVariables, type VariableMatch } from './variable-matching.js';
