import { type Batch, type Input, withOpen } from '../data/batch.js';

/**
 * Deals the batches out in rounds, one to each of `count` workers, and keeps those of worker `index`. An incomplete
 * last round is dropped. Every worker reads whole rounds, so one saved position serves them all, even if their number
 * changes.
 */
export function shard(input: Input, count: number, index: number): Input {
  // Dealing out an input that its user has already divided among the workers would leave most of it unread.
  if (count === 1 || input.shardCount === count) return input;
  return withOpen(input, (position) => {
    const cursor = input.open(position);
    return {
      async next() {
        let own: Batch | undefined;
        for (let worker = 0; worker < count; worker++) {
          const batch = await cursor.next();
          if (!batch) return undefined;
          if (worker === index) own = batch;
        }
        return own;
      },
      position: () => cursor.position(),
      close: () => cursor.close(),
    };
  });
}
