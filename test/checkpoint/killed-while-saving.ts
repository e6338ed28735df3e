// Saves step 10, then dies with half of step 20 on disk and the lock held.
import { open } from 'node:fs/promises';
import { CheckpointFolder } from '../../src/checkpoint/folder.js';
import { checkpointAt } from './samples.js';

const folder = new CheckpointFolder(process.argv[2]);
await folder.lock();
await folder.save(checkpointAt(10), { keepMax: 1 });

const handles = Object.getPrototypeOf(await open(process.argv[1]));
const { write } = handles;
handles.write = async function (bytes, offset, length, position) {
  await write.call(this, bytes, offset, length >> 1, position);
  process.kill(process.pid, 'SIGKILL');
};
await folder.save(checkpointAt(20), { keepMax: 1 });
