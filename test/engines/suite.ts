// The one suite that every engine passes.
import { describePrimitives } from './primitives.js';
import { describeRandomPrograms } from './random-programs.js';
import { describeRandomShapes } from './random-shapes.js';
import { describeState } from './state.js';
import { describeTfjsOps } from './tfjs-ops.js';

export function describeEngine(engine, { takesHostCalls = true } = {}) {
  describePrimitives(engine);
  describeState(engine);
  if (engine !== 'tfjs') describeRandomShapes(engine);
  describeTfjsOps(engine, { takesHostCalls });
  describeRandomPrograms(engine);
}
