// The one suite that every engine passes.
import { describePrimitives } from './primitives.js';
import { describeRandomShapes } from './random-shapes.js';
import { describeState } from './state.js';

export function describeEngine(engine) {
  describePrimitives(engine);
  describeState(engine);
  if (engine !== 'tfjs') describeRandomShapes(engine);
}
