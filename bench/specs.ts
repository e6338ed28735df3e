// What each workload is, as plain data. contenders/python.py builds the same five.

export interface Workload {
  readonly batchSize: number;
  /** Of one row of one input. */
  readonly shape: number[];
  /** What comes before the dense layers. */
  readonly front: 'none' | 'convolutions' | 'embeddings' | 'lstm';
  readonly hidden: readonly number[];
  readonly classes: number;
  readonly optimizer: 'adagrad' | 'adam';
  readonly learningRate: number;
  /** The multiplications and additions in a step's matrix products and convolutions, forward and backward. */
  readonly flops: number;
}

export const VOCABULARY_SIZES = [100_000, 20_000];

const ADAGRAD = { optimizer: 'adagrad', learningRate: 0.05 } as const;
const ADAM = { optimizer: 'adam', learningRate: 0.001 } as const;

/** Given the multiplications for one row. A first layer's input needs no gradient, so it has two products, not three. */
const flopsOf = (batchSize: number, first: number, later: number): number => 2 * batchSize * (2 * first + 3 * later);

export const WORKLOADS = {
  iris: {
    batchSize: 10,
    shape: [4],
    front: 'none',
    hidden: [10, 10],
    classes: 3,
    ...ADAGRAD,
    flops: flopsOf(10, 4 * 10, 10 * 10 + 10 * 3),
  },
  mlp: {
    batchSize: 128,
    shape: [784],
    front: 'none',
    hidden: [256, 128],
    classes: 10,
    ...ADAM,
    flops: flopsOf(128, 784 * 256, 256 * 128 + 128 * 10),
  },
  cnn: {
    batchSize: 64,
    shape: [28, 28, 1],
    front: 'convolutions',
    hidden: [64],
    classes: 10,
    ...ADAM,
    flops: flopsOf(64, 26 * 26 * 9 * 16, 11 * 11 * 9 * 16 * 32 + 800 * 64 + 64 * 10),
  },
  recsys: {
    batchSize: 256,
    shape: [1],
    front: 'embeddings',
    hidden: [64],
    classes: 2,
    ...ADAGRAD,
    flops: flopsOf(256, 0, 64 * 64 + 64 * 2),
  },
  lstm: {
    batchSize: 32,
    shape: [32, 16],
    front: 'lstm',
    hidden: [],
    classes: 10,
    ...ADAM,
    flops: flopsOf(32, 32 * 16 * 256, 32 * 64 * 256 + 64 * 10),
  },
} satisfies Record<string, Workload>;

export type WorkloadName = keyof typeof WORKLOADS;
