import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { runScript } from '../support/processes.js';
import { applyRules, expectationOf, snapTo } from './compare.js';
import { loadPlayers, play, playerOf } from './harness.js';

const read = (path) => readFileSync(new URL(path, import.meta.url), 'utf8');
const files = readdirSync(new URL('./cases/', import.meta.url)).filter((file) => file.endsWith('.json'));
const casesOf = Object.fromEntries(files.map((file) => [file, JSON.parse(read(`./cases/${file}`))]));
const allCases = Object.values(casesOf).flat();
const modules = await loadPlayers();

for (const engine of ['wasm', 'tfjs']) {
  for (const file of files) {
    describe(`${file} on ${engine}`, () => {
      for (const recorded of casesOf[file]) {
        test(recorded.name, async () => {
          const { given } = recorded;
          const module = playerOf(modules, given);
          const actual = applyRules(await play(module, given, engine), given, module.departures);
          const expected = applyRules(expectationOf(recorded, module.departures), given, module.departures);
          expect(snapTo(actual, expected)).toEqual(expected);
        });
      }
    });
  }
}

describe('departures', () => {
  const departures = modules.flatMap((module) => module.departures ?? []);

  test('each is in the docs', () => {
    const documented = read('../../docs/departures.md').match(/(?<=^\| )D\d+/gm);
    expect(departures.map(({ id }) => id).filter((id) => !documented.includes(id))).toEqual([]);
  });

  test('each expected value of our own is for a case that exists, and differs from its recording', () => {
    for (const departure of departures.filter((each) => each.case)) {
      const recorded = allCases.find(({ name }) => name === departure.case);
      expect(recorded, departure.case).toBeDefined();
      expect(expectationOf(recorded, [departure]), departure.case).not.toEqual(recorded.expect);
    }
  });
});

test('numbers are compared within float32 rounding, and no further', () => {
  const expected = { losses: [1, 100, 0, 0] };
  expect(snapTo({ losses: [1.00005, 100.02, 9e-6, 2e-5] }, expected)).toEqual({ losses: [1, 100.02, 0, 2e-5] });
});

test('conformance:play needs only what is given, and prints only the results', async () => {
  // One case of each schema that shares its kind with another.
  const names = [
    'StopAtStepHook: lastStep',
    'StepsPerSecHook: rates',
    'early stopping: increase',
    'early stopping higher: minSteps',
  ];
  const cases = names.map((name) => allCases.find((recorded) => recorded.name === name));
  const file = join(scratchFolder(), 'some.json');
  writeFileSync(file, JSON.stringify(cases.map(({ given }) => ({ given }))));
  const { status, stdout } = await runScript(fileURLToPath(new URL('./play.ts', import.meta.url)), [file]);
  expect(status).toBe(0);
  expect(JSON.parse(stdout)).toEqual(cases.map((recorded) => recorded.expect));
});
