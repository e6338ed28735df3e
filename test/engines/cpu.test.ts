import { everyTarget } from '../cpu/targets.js';
import { describeEngine } from './suite.js';

describeEngine(everyTarget);
