/** Update rules, the parts that chain round them, and learning-rate schedules. */

export type { LearningRate, Schedule } from './learning-rate.js';
export * as optimizers from './namespace.js';
export type { MinimizeOptions, Optimizer, OptimizerPart, TrainOp } from './optimizer.js';
