import { Dataset, RunConfig } from 'hookstep';
import { afterEach, expect, test, vi } from 'vitest';
import { shard } from '../../src/cluster/shard.js';
import { toInput } from '../../src/data/input.js';

afterEach(() => vi.unstubAllEnvs());

const rows = Dataset.fromArrays({ x: [0, 1, 2, 3, 4, 5, 6] });

async function seenBySecondOfTwo(dataset) {
  const cursor = shard(toInput(dataset.batch(1)), 2, 1).open();
  const seen = [];
  for (let batch = await cursor.next(); batch; batch = await cursor.next()) seen.push(...batch.x.data);
  return seen;
}

test('a whole input is sharded among the workers, and one that its user has sharded is not sharded again', async () => {
  expect(await seenBySecondOfTwo(rows)).toEqual([1, 3, 5]);
  expect(await seenBySecondOfTwo(rows.shard(2, 1))).toEqual([1, 3, 5]);
});

test.each([
  [undefined, ['worker', 0, true, 1, 0, 0]],
  [{ type: 'chief', index: 0 }, ['chief', 0, true, 3, 1, 0]],
  [{ type: 'worker', index: 1 }, ['worker', 1, false, 3, 1, 2]],
  [{ type: 'ps', index: 0 }, ['ps', 0, false, 3, 1, 3]],
  [{ type: 'evaluator', index: 0 }, ['evaluator', 0, false, 3, 1, undefined]],
])('the config gives the task %j its role and index', (task, expected) => {
  const cluster = { chief: ['a:1'], worker: ['b:1', 'c:1'], ps: ['d:1'] };
  vi.stubEnv('TF_CONFIG', JSON.stringify(task ? { cluster, task } : {}));
  const { taskType, taskId, isChief, numWorkerReplicas, numPsReplicas, globalIdInCluster } = new RunConfig();
  expect([taskType, taskId, isChief, numWorkerReplicas, numPsReplicas, globalIdInCluster]).toEqual(expected);
});
