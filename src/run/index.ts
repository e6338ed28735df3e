export { MonitoredTrainingSession, type TrainingSessionOptions } from './monitored-training-session.js';
export type { ReplayOptions } from './replay.js';
export type { IfChanged } from './rules.js';
