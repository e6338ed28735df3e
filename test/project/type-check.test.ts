// Other tests take an empty report from the compiler as a pass, so a compiler that dies must not give one.
import { expect, test } from 'vitest';
import { projectRoot } from '../support/processes.js';
import { runCompiler, typeErrors } from '../support/type-check.js';

test('a type error is reported', () => {
  expect(typeErrors({ 'wrong.ts': 'export const count: number = "one";' })).toMatch(/wrong.ts.*error TS2322/);
});

test('a compiler that is killed is a failure', () => {
  expect(() => runCompiler(['--version'], { cwd: projectRoot, timeout: 1 })).toThrow(/compiler died with SIGTERM/);
});
