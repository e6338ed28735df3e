// Runs each of examples/recipes briefly, on small data in the real format.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { mlflowStandIn } from '../sinks/stand-ins.js';
import { scratchFolder } from '../support/folders.js';
import { projectRoot, runScript, WITH_HEALTH_HOOK } from '../support/processes.js';

const times = (length, make) => Array.from({ length }, (_, index) => make(index));

async function runExample(name, files, args, env = {}) {
  const cwd = scratchFolder();
  for (const [file, contents] of Object.entries(files)) writeFileSync(join(cwd, file), contents);
  const script = join(projectRoot, 'examples/recipes', name);
  const { status, stdout, stderr } = await runScript(script, args, {
    cwd,
    env: { ...process.env, ...WITH_HEALTH_HOOK, ...env },
  });
  expect(status, stderr).toBe(0);
  expect(stdout + stderr).not.toMatch(/host call|warning|NaN|undefined/i);
  return stdout;
}

test('the GPT learns a text that repeats, and samples it', async () => {
  const output = await runExample('char-gpt.ts', { 'text.txt': 'one fish, '.repeat(500) }, [
    'text.txt',
    '--steps',
    '40',
  ]);
  expect(output).toContain('one fish, one fish');
  expect(Number(/(\S+) bits per character/.exec(output)[1])).toBeLessThan(0.5);
});

test('the ResNet trains in both phases', async () => {
  const idx = (shape, values) => {
    const header = Buffer.alloc(4 + 4 * shape.length);
    header.writeUInt32BE(0x800 + shape.length);
    for (const [axis, length] of shape.entries()) header.writeUInt32BE(length, 4 + 4 * axis);
    return gzipSync(Buffer.concat([header, Buffer.from(values)]));
  };
  // Each class is stripes of its own spacing.
  const labels = times(200, (row) => row % 10);
  const pixels = labels.flatMap((label) => times(784, (at) => (Math.floor(at / 28) % (label + 2) === 0 ? 255 : 0)));
  const files = ['train', 't10k'].flatMap((split) => [
    [`${split}-images-idx3-ubyte.gz`, idx([200, 28, 28], pixels)],
    [`${split}-labels-idx1-ubyte.gz`, idx([200], labels)],
  ]);
  const output = await runExample('fine-tune-resnet.ts', Object.fromEntries(files), ['.', '--epochs', '5']);
  expect(output).toMatch(/The head alone: test accuracy/);
  expect(Number(/Fine-tuned: test accuracy (\S+)%/.exec(output)[1])).toBeGreaterThan(70);
});

test('the recommender beats popularity, and logs to MLflow', async () => {
  // Each user likes a run of neighbouring movies.
  const rows = times(100, (user) => times(20, (time) => `${user},${(3 * user + time) % 150},5,${time}`)).flat();
  const files = { 'ratings.csv': ['userId,movieId,rating,timestamp', ...rows].join('\n') };
  const server = await mlflowStandIn();
  const env = { MLFLOW_TRACKING_URI: server.uri };
  const output = await runExample('recommender.ts', files, ['ratings.csv', '--steps', '40'], env);
  const [model, popular] = [...output.matchAll(/recall@20 ([\d.]+)/g)].map(([, recall]) => Number(recall));
  expect(model).toBeGreaterThan(2 * popular);
  expect(server.runs[0].metrics.map(({ key }) => key)).toContainEqual(expect.stringMatching(/ndcg$/));
});
