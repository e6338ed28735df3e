/** Update rules, the parts that chain round them, and learning-rate schedules. */
export * as optimizers from './namespace.js';
export type { LearningRate, MinimizeOptions, Optimizer, OptimizerPart, Schedule, TrainOp } from './optimizer.js';
