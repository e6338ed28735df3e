export type { Dimension, ParamsOf, SearchSpace } from './space.js';
export type { Trial, TrialArgs } from './trial.js';
export { type TuneOptions, type TuneResult, tune } from './tune.js';
