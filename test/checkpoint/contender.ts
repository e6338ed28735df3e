// Asks for a folder's lock when it reads a line, prints the outcome, and holds the lock until its input ends.
import { CheckpointFolder } from '../../src/checkpoint/folder.js';

console.log('ready');
process.stdin.once('data', async () => {
  console.log(await new CheckpointFolder(process.argv[2]).lock().then(() => 'granted', String));
});
