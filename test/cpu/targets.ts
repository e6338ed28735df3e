// The cpu engine on every target that this machine runs, all at once.
import { expect } from 'vitest';
import { createCpuEngine } from '../../src/engines/cpu/cpu-engine.js';
import { TARGETS } from '../../src/engines/cpu/target.js';
import { chooseTarget } from '../../src/engines/cpu/x64/host.node.js';
import { ConfiguredEngine } from '../../src/engines/create-engine.js';

/** Each takes even the smallest kernel, so that small shapes test the machine code too. */
export const targets = Object.values(TARGETS)
  .filter(({ name }) => chooseTarget(name).target === name)
  .map((target) => ({ ...target, leastCycles: 0 }));

/** `Object.is` tells all float32 apart, -0 from 0 too, except NaNs, whose payload WebAssembly leaves open. */
function agreed(results) {
  const [first, ...others] = results.map((result) => (typeof result === 'number' ? [result] : result));
  for (const [index, other] of others.entries()) {
    const at = first.findIndex((element, position) => !Object.is(element, other[position]));
    if (at < 0) continue;
    expect.fail(`Element ${at} is ${first[at]} on ${targets[0].name}, but ${other[at]} on ${targets[index + 1].name}.`);
  }
  return results[0];
}

/** Calls a method of each of `parts`. If one throws, all must throw the same. */
const onEach =
  (parts, method) =>
  (...args) => {
    const errors = [];
    const results = parts.map((part) => {
      try {
        return part[method](...args);
      } catch (error) {
        return errors.push(error);
      }
    });
    if (errors.length === 0) return results;
    expect(errors.map(String)).toEqual(parts.map(() => String(errors[0])));
    throw errors[0];
  };

const inStep = (parts) => ({
  read: (what) => agreed(onEach(parts, 'read')(what)),
  readScalar: (what) => agreed(onEach(parts, 'readScalar')(what)),
  dispose: onEach(parts, 'dispose'),
});

/** An engine that does everything on each target, and fails the test if any result that is read differs by a bit. */
export const everyTarget = new ConfiguredEngine(async (options) => {
  const engines = await Promise.all(targets.map((target) => createCpuEngine(options, target)));
  return {
    ...inStep(engines),
    write: onEach(engines, 'write'),
    async compile(outputs) {
      const programs = await Promise.all(engines.map((engine) => engine.compile(outputs)));
      return {
        ...inStep(programs),
        inputs: programs[0].inputs,
        run: onEach(programs, 'run'),
        profile: (feeds) => onEach(programs, 'profile')(feeds)[0],
        holds: (node) => programs.every((program) => program.holds(node)),
      };
    },
  };
});
