// The package as users get it: from a tarball and from a git URL, into an empty project.
import { execFileSync, spawnSync } from 'node:child_process';
import { copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { projectRoot } from '../support/processes.js';
import { installed } from './programs.js';
import { followTutorial, TUTORIAL } from './tutorial.js';

const root = mkdtempSync(join(tmpdir(), 'hookstep-package-'));
const run = (cwd, program, ...args) => execFileSync(program, args, { cwd, encoding: 'utf8', stdio: 'pipe' });
const devTool = (name) => join(projectRoot, 'node_modules/.bin', name);
let tarball;

beforeAll(() => {
  // `npm run test:services` has just built it.
  const [{ filename }] = JSON.parse(
    run(projectRoot, 'npm', 'pack', '--ignore-scripts', '--json', '--pack-destination', root),
  );
  tarball = join(root, filename);
});
afterAll(() => rmSync(root, { recursive: true, force: true }));

test('it passes publint', () => {
  expect(run(projectRoot, devTool('publint'), 'run', tarball, '--strict')).toContain('All good');
});

describe.each([
  ['a tarball, with install scripts off', 'tarball', () => [tarball, '--ignore-scripts']],
  ['a git URL', 'git', () => [`git+${pathToFileURL(projectRoot)}`]],
])('installed from %s', (_, name, source) => {
  const project = join(root, name);

  beforeAll(() => {
    mkdirSync(project);
    writeFileSync(join(project, 'package.json'), '{ "type": "module" }');
    run(project, 'npm', 'install', '--no-audit', '--no-fund', '--prefer-offline', '@tensorflow/tfjs@4.22', ...source());
    copyFileSync(join(projectRoot, 'test/services/package/job.mjs'), join(project, 'job.mjs'));
  }, 600_000);

  describe.each([
    ['this Node', () => process.execPath],
    ['Node 24', () => installed('node', 'bin/node')],
  ])('on %s', (_, node) => {
    test('a model trains, and a second process reloads it with the same predictions', () => {
      const folder = scratchFolder();
      const [trained, reloaded] = ['train', 'reload'].map((job) =>
        JSON.parse(run(folder, node(), join(project, 'job.mjs'), job)),
      );
      expect(trained.predictions).toEqual([1, 3, 5, 7].map((label) => expect.closeTo(label, 3)));
      expect(reloaded.predictions).toEqual(trained.predictions);
      expect(trained.fitLoss).toBeLessThan(1e-4);
    });

    test('the command trains on a table and predicts', () => {
      const folder = scratchFolder();
      const table = join(projectRoot, 'examples/data/penguins.csv');
      const hookstep = (...args) => run(folder, node(), join(project, 'node_modules/.bin/hookstep'), ...args);
      const { rows, metrics } = JSON.parse(
        hookstep('train', table, '--label', 'species', '--model-dir', 'model', '--json'),
      );
      expect(metrics.accuracy).toBeGreaterThan(0.9);
      expect(hookstep('predict', 'model', table).trim().split('\n')).toHaveLength(rows + 1);
    });
  });

  if (name === 'tarball') {
    test('the tutorial prints what it shows', () => expect(followTutorial(project)).toBe(TUTORIAL), 300_000);
  }

  test.each(['nodenext', 'bundler'])('its types resolve under %s', (moduleResolution) => {
    writeFileSync(
      join(project, 'typed.ts'),
      `import { defineHook } from 'hookstep';
       import { EarlyStopping } from 'hookstep/keras';
       new EarlyStopping({ patience: 2 });
       // @ts-expect-error
       defineHook({ fetches: { loss: 'loss' }, afterRun: (_, { results }) => results.los });`,
    );
    const module = moduleResolution === 'bundler' ? 'preserve' : moduleResolution;
    const flags = ['--noEmit', '--strict', '--module', module, '--moduleResolution', moduleResolution];
    const { stdout, error } = spawnSync(devTool('tsc'), [...flags, 'typed.ts'], { cwd: project, encoding: 'utf8' });
    expect(error).toBeUndefined();
    // Our declarations are checked too, since the build strips members from them. Other packages' are ignored.
    const isOfAnotherPackage = (line) => /^[^(]*node_modules\/(?!hookstep\/)/.test(line);
    expect(stdout.split('\n').filter((line) => /^\S/.test(line) && !isOfAnotherPackage(line))).toEqual([]);
  });
});
