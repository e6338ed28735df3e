// The recordings' counter model, with its fake clock and its injected failures.
import * as tf from '@tensorflow/tfjs';
import { assignAdd, computed, defineGraph, globalStep, placeholder, variable } from 'hookstep';
import { ConfiguredEngine, createEngine } from '../../src/engines/create-engine.js';
import { isAssignment, prune } from '../../src/graph/graph.js';
import { isRecoverable } from '../../src/runtime/errors.js';
import { errorNamed, withNonFinite } from './python.js';

function counterGraph(stepIncrement) {
  return defineGraph({ x: placeholder([]), a: placeholder([]), b: placeholder([]) }, ({ x, a, b }) => {
    const total = variable('total', () => tf.scalar(0));
    const add = assignAdd(total, x);
    const advance = assignAdd(globalStep(), tf.scalar(stepIncrement, 'int32'));
    return { add, advance, aPlusB: a.add(b), vector: tf.stack([total, total]) };
  });
}

/** `target`, with some methods replaced. The others keep it as their `this`, which private fields need. */
export function overriding(target, replacements) {
  return new Proxy(target, {
    get: (_target, key) =>
      replacements[key] ?? (typeof target[key] === 'function' ? target[key].bind(target) : target[key]),
  });
}

/** An engine that calls `beforeTraining` each time it is about to run a program that assigns. */
function watchedEngine(name, beforeTraining) {
  return new ConfiguredEngine(async (options) => {
    const engine = await createEngine(name, options);
    return overriding(engine, {
      async compile(outputs) {
        const program = await engine.compile(outputs);
        if (!prune(outputs).some(isAssignment)) return program;
        const run = (feeds) => {
          beforeTraining();
          program.run(feeds);
        };
        return overriding(program, { run });
      },
    });
  });
}

/** Session options for a case's counter model, and `fetchesOf`, which turns the case's names into fetches. */
export function counterModel(given, engine) {
  const { inputs, initialStep = 0, stepIncrement = 1, clock: readings = [0], failures = [] } = given;
  const graph = counterGraph(stepIncrement);
  const { add, advance, aPlusB, vector } = graph.outputs;
  const train = computed([add, advance], ([total]) => total);
  const byName = { train, step: 'global_step', aPlusB, vector };
  const fetchesOf = (names) => {
    if (names === undefined || names === null) return undefined;
    if (typeof names === 'string') return byName[names] ?? names;
    if (Array.isArray(names)) return names.map(fetchesOf);
    return Object.fromEntries(Object.entries(names).map(([key, name]) => [key, fetchesOf(name)]));
  };

  let [attempts, steps, taken] = [0, 0, 0];
  const failureOfNextAttempt = () => {
    attempts++;
    const failure = failures.find(({ attempt }) => attempt === attempts);
    return failure && errorNamed(failure.error);
  };
  const values = inputs && withNonFinite(inputs);
  const nextBatch = () => {
    if (!values || taken < values.length) return { value: { x: values ? values[taken++] : 1 } };
    // A case's failure comes before anything else, the end of the input included.
    const error = failureOfNextAttempt();
    if (error) throw error;
    return { done: true };
  };
  const beforeTraining = () => {
    const error = failureOfNextAttempt();
    if (!error) return void steps++;
    // A case's failure has no effect, but a session keeps the batch only of a run that it may retry.
    if (!isRecoverable(error)) taken--;
    throw error;
  };
  const input = { [Symbol.iterator]: () => ({ next: nextBatch }) };
  const clock = { now: () => readings[Math.min(steps, readings.length - 1)], sleep() {} };

  return {
    fetchesOf,
    options: { graph, clock, input, engine: watchedEngine(engine, beforeTraining) },
    /** Goes first in the list of hooks. */
    startingStep: { afterCreateSession: (session) => session.setVariable('global_step', initialStep) },
  };
}
