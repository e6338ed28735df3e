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
  type TensorLike,
  type VariableOptions,
  variable,
} from './in-function.js';
export * as random from './random.js';
export type { TextInput, UpdateOp } from './trace.js';
