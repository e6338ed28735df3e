// The rate of a step: the optimizer's own number, tensor or schedule, unless a hook has replaced or scaled it.
import type { Scalar, Tensor } from '@tensorflow/tfjs';
import { STEP_INPUT } from '../graph/random.js';
import { InvalidArgumentError, TraceError } from '../runtime/errors.js';
import { is, rule } from '../runtime/options.js';
import { SCHEDULE_START, UNSET_RATE } from '../runtime/variables.js';
import { isHandle } from '../trace/handles.js';
import { describeRate, type LearningRate, mentionsCustomRate, type Schedule } from './schedules.js';
import type { Term } from './term.js';
import type { UpdateStep } from './update-step.js';

export const isLearningRate = is.either(
  is.nonNegative,
  rule('a schedule', is.function.accepts),
  rule('a tensor', isHandle),
);

/** A group has no ratio to a first group whose rate has always been 0. */
const NO_RATIO = -1;

/** The rate that a hook stored, or else the optimizer's own times the stored factor. */
export function rateInForce(step: UpdateStep, learningRate: LearningRate): Term {
  const stored = storedRate(step);
  return stored.isBelow(0).choose(stored.times(-1).times(ownTerm(step, learningRate)), stored);
}

/**
 * The rate of a parameter group after the first. Under a stored rate, it keeps the ratio that it last had to the first
 * group's. That ratio is state, because two schedules may go on to differ without bound.
 */
export function rateOfGroup(
  step: UpdateStep,
  group: number,
  learningRate: LearningRate,
  firstRate: LearningRate,
): Term {
  const [stored, own, first] = [storedRate(step), ownTerm(step, learningRate), ownTerm(step, firstRate)];
  const variable = step.declare({ name: `${step.name}/group_${group}_rate_ratio`, shape: [] }, NO_RATIO);
  const last = step.read(variable);
  const current = first.isAbove(0).choose(own.over(first), last);
  const isScaled = stored.isBelow(0);
  const ratio = isScaled.choose(current, last.equals(NO_RATIO).choose(current, last));
  step.write(variable, ratio);
  return isScaled.choose(stored.times(-1).times(own), ratio.equals(NO_RATIO).choose(own, stored.times(ratio)));
}

function storedRate(step: UpdateStep): Term {
  return step.read(step.declare({ name: `${step.name}/learning_rate`, shape: [], role: 'learningRate' }, UNSET_RATE));
}

function ownTerm(step: UpdateStep, learningRate: LearningRate): Term {
  const own = typeof learningRate === 'number' ? learningRate : step.trace.nodeOf(ownRate(step, learningRate));
  return storedRate(step).of(own);
}

function ownRate(step: UpdateStep, learningRate: Schedule | Tensor): Tensor {
  const own = typeof learningRate === 'function' ? follow(learningRate, stepsCompleted(step)) : learningRate;
  if (!isHandle(own) || own.rank !== 0 || own.dtype !== 'float32') {
    throw new InvalidArgumentError('A learning rate or schedule must give a float32 scalar tensor.');
  }
  if (mentionsCustomRate(describeRate(learningRate))) step.trace.noteComputedSetting(`rate of ${step.name}`, own);
  return own;
}

function stepsCompleted(step: UpdateStep): Scalar {
  const { trace } = step;
  const start = step.read(step.declare({ name: step.name + SCHEDULE_START, shape: [] }, 0));
  const globalStep = start.of(trace.graph.input(STEP_INPUT, { shape: [], dtype: 'float32' }));
  // A flush belongs to the step before it. A decay that has just reached 0 would otherwise cancel it.
  const steps = globalStep.minus(start).minus(step.isFlush ? 1 : 0);
  return trace.tensorOf(steps.atLeast(0).node) as Scalar;
}

function follow(schedule: Schedule, steps: Scalar): Tensor {
  try {
    return schedule(steps);
  } catch (cause) {
    if (!(cause instanceof TraceError)) throw cause;
    throw new TraceError(
      'A schedule gets the step as a tensor, and must compute with tensors. For a rate worked out in JavaScript, call ' +
        `session.setLearningRate() from a hook. ${cause.message}`,
      { cause },
    );
  }
}
