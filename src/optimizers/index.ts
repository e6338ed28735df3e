export type { ParameterGroup } from './groups.js';
/** Update rules, the parts that chain around them, and learning-rate schedules. */
export * as optimizers from './namespace.js';
export type { MinimizeOptions, Optimizer, OptimizerPart, TrainOp } from './optimizer.js';
export type { LearningRate, Schedule } from './schedules.js';
