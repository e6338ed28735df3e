import { describeEngine } from '../../engines/suite.js';

describeEngine('native', { takesHostCalls: false });
