import { describeEngine } from './suite.js';

describeEngine('tfjs');
