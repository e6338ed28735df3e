export { MonitoredTrainingSession, type TrainingSessionOptions } from './monitored-training-session.js';
export type { IfChanged } from './rules.js';
