// The package under the bundlers, compilers and test runners that applications use.
import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { buildSync } from 'esbuild';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { scratchFolder } from '../support/folders.js';
import { projectRoot } from '../support/processes.js';

const TOOLS = ['webpack@5', 'next@16', 'react@19', 'react-dom@19', 'typescript@5.9', 'jest@30'];

const project = mkdtempSync(join(tmpdir(), 'hookstep-tools-'));
const tool = (name) => join(project, 'node_modules/.bin', name);

function run(program, args, { cwd = project, env = {} } = {}) {
  const variables = { ...process.env, NODE_ENV: undefined, NEXT_TELEMETRY_DISABLED: '1', ...env };
  const { status, stdout, stderr } = spawnSync(program, args, { cwd, env: variables, encoding: 'utf8' });
  expect(status, stdout + stderr).toBe(0);
  return stdout;
}

function write(files) {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(project, name)), { recursive: true });
    writeFileSync(join(project, name), text);
  }
}

/** Trains, exports and predicts. It has no top-level await, which CommonJS lacks. */
const JOB = `
  import * as tf from '@tensorflow/tfjs';
  import { Dataset, Estimator, loadPredictor, optimizers } from 'hookstep';
  import { EarlyStopping } from 'hookstep/keras';

  export async function predictAfterTraining() {
    new EarlyStopping({ patience: 2 });
    const estimator = new Estimator({
      modelFn({ features, labels, mode }) {
        const predictions = tf.layers.dense({ units: 1 }).apply(features);
        if (mode === 'predict') return { predictions };
        const loss = tf.losses.meanSquaredError(labels, predictions);
        return { loss, trainOp: optimizers.sgd({ learningRate: 0.1 }).minimize(loss) };
      },
    });
    const rows = Dataset.fromArrays({ features: [[0], [1], [2], [3]], labels: [[1], [3], [5], [7]] });
    await estimator.train(rows.batch(4).repeat(), { steps: 500 });
    const predictor = await loadPredictor(await estimator.exportModel('exported'));
    const [[prediction]] = await predictor.predict([[10]]);
    return Math.round(prediction);
  }`;

beforeAll(() => {
  // `npm run test:services` has just built the package.
  const pack = ['pack', '--ignore-scripts', '--json', '--pack-destination', project];
  const [{ filename }] = JSON.parse(run('npm', pack, { cwd: projectRoot }));
  write({
    'package.json': '{}',
    'job.mjs': JOB,
    'main.mjs':
      "import { predictAfterTraining } from './job.mjs'; predictAfterTraining().then((y) => console.log(String(y)));",
  });
  const flags = ['--no-audit', '--no-fund', '--prefer-offline', '--ignore-scripts'];
  run('npm', ['install', ...flags, '@tensorflow/tfjs@4.22', `./${filename}`, ...TOOLS]);
}, 600_000);
afterAll(() => rmSync(project, { recursive: true, force: true }));

const expectToRun = (file, cwd = dirname(file)) => expect(run(process.execPath, [file], { cwd }).trim()).toBe('21');

test("esbuild's default bundle for Node runs with no node_modules beside it", () => {
  const outfile = join(scratchFolder(), 'bundle.js');
  const { warnings } = buildSync({ entryPoints: [join(project, 'main.mjs')], bundle: true, platform: 'node', outfile });
  expect(warnings).toEqual([]);
  expectToRun(outfile);
});

test.each(['node', 'web'])('webpack bundles for %s with no configuration', (target) => {
  const path = scratchFolder();
  const options = { entry: './main.mjs', target, mode: 'none', output: { path } };
  const build = `require('webpack')(${JSON.stringify(options)}, (error, stats) => console.log(error ?? stats.toString('errors-warnings')))`;
  expect(run(process.execPath, ['-e', build]).trim()).toBe('webpack compiled successfully');
  if (target === 'node') expectToRun(join(path, 'main.js'));
});

test.each([
  ['Turbopack', []],
  ['webpack', ['--webpack']],
])('next build with %s renders a page that predicts, and builds one for the browser', (_bundler, flags) => {
  write({
    'app/layout.js': 'export default ({ children }) => <html><body>{children}</body></html>;',
    'app/page.js': `import { predictAfterTraining } from '../job.mjs';
      export default async () => <p>{await predictAfterTraining()}</p>;`,
    'app/client/page.js': `'use client';
      import { loadPredictor } from 'hookstep';
      export default () => <button onClick={() => loadPredictor('/model.safetensors')}>Load</button>;`,
  });
  run(tool('next'), ['build', ...flags]);
  expect(readFileSync(join(project, '.next/server/app/index.html'), 'utf8')).toContain('<p>21</p>');
});

test('TypeScript with "module": "commonjs" finds the types, and its output runs', () => {
  write({
    'typed/main.ts': `
      import { defineHook, MemorySink } from 'hookstep';
      import { EarlyStopping } from 'hookstep/keras';
      // @ts-expect-error
      () => new EarlyStopping({ patience: 'two' });
      // @ts-expect-error
      defineHook({ fetches: { loss: 'loss' }, afterRun: (_, { results }) => results.los });
      console.log(String(new MemorySink().points.length + 21));`,
  });
  run(tool('tsc'), ['--module', 'commonjs', '--target', 'es2022', '--strict', '--skipLibCheck', 'typed/main.ts']);
  expectToRun(join(project, 'typed/main.js'));
});

test('Jest runs it in its ES module mode', () => {
  write({
    'job.test.mjs': `import { predictAfterTraining } from './job.mjs';
      test('predicts', async () => expect(await predictAfterTraining()).toBe(21), 120_000);`,
  });
  run(tool('jest'), ['job.test.mjs', '--config', '{"transform":{},"testMatch":["**/*.test.mjs"]}'], {
    env: { NODE_OPTIONS: '--experimental-vm-modules' },
  });
});
