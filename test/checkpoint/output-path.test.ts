import { join, resolve } from 'node:path';
import { CheckpointFolder, ProfilerHook, SinkHook, TensorBoardSink } from 'hookstep';
import { CSVLogger, TensorBoard } from 'hookstep/keras';
import { expect, test } from 'vitest';
import { files } from '../../src/checkpoint/files.node.js';
import { resolveOutputPath } from '../../src/checkpoint/output-path.js';
import { ExportFolder } from '../../src/exports/export-folder.js';

test.each(['gs://bucket/job', 'S3://bucket', 'dbfs:/job', 's3a:\\bucket', join('hdfs://cluster', 'job')])(
  '%s is refused, with the advice to mount it',
  (address) => expect(() => resolveOutputPath(address)).toThrow(/mount the storage/),
);

test.each(['runs/a', 'C:\\runs', 'C://runs', 'run-12:30/a', './gs:/a'])('%s is a path', (path) => {
  expect(resolveOutputPath(path)).toBe(resolve(path));
});

test('the refusal shows no password or signed query', () => {
  expect(() => resolveOutputPath('abfs://me:secret@store/job?sig=secret')).toThrow('write to abfs://store/job: it');
});

test.each(
  Object.entries({
    checkpoints: (path) => new CheckpointFolder(path),
    exports: (path) => new ExportFolder(path),
    'the run log': (modelDir) => new SinkHook({ modelDir }),
    'event files': (logDir) => new TensorBoardSink({ logDir }),
    "fit's event files": (logDir) => new TensorBoard({ logDir }),
    profiles: (outputDir) => new ProfilerHook({ saveSteps: 1, outputDir }),
    'a CSV log': (filename) => new CSVLogger({ filename }),
    'any other file': (path) => files.write(path, ''),
  }),
)('an address is refused for %s', async (_what, use) => {
  await expect(async () => use('gs://bucket.invalid/job')).rejects.toThrow(/mount/);
});
