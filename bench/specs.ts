// What each workload is, as plain data. workloads.ts and contenders/python.py build the models from it.

export interface Workload {
  readonly batchSize: number;
  /** The shape of one row of one input. */
  readonly shape: number[];
  /**
   * The layers before the dense ones. A transformer predicts a class for each token, and its vocabulary has `classes`
   * tokens.
   */
  readonly front: 'none' | 'convolutions' | 'embeddings' | 'lstm' | 'transformer' | 'residual';
  /** The width of each of the front's layers or blocks. */
  readonly widths: readonly number[];
  readonly hidden: readonly number[];
  readonly classes: number;
  readonly optimizer: 'adagrad' | 'adam';
  readonly learningRate: number;
}

export const VOCABULARY_SIZES = [100_000, 20_000];
export const HEAD_WIDTH = 32;

const ADAGRAD = { optimizer: 'adagrad', learningRate: 0.05 } as const;
const ADAM = { optimizer: 'adam', learningRate: 0.001 } as const;

export const WORKLOADS = {
  iris: { batchSize: 10, shape: [4], front: 'none', widths: [], hidden: [10, 10], classes: 3, ...ADAGRAD },
  mlp: { batchSize: 128, shape: [784], front: 'none', widths: [], hidden: [256, 128], classes: 10, ...ADAM },
  cnn: {
    batchSize: 64,
    shape: [28, 28, 1],
    front: 'convolutions',
    widths: [16, 32],
    hidden: [64],
    classes: 10,
    ...ADAM,
  },
  recsys: { batchSize: 256, shape: [1], front: 'embeddings', widths: [32], hidden: [64], classes: 2, ...ADAGRAD },
  lstm: { batchSize: 32, shape: [32, 16], front: 'lstm', widths: [64], hidden: [], classes: 10, ...ADAM },
  gpt: { batchSize: 16, shape: [64], front: 'transformer', widths: [128, 128], hidden: [], classes: 128, ...ADAM },
  resnet: {
    batchSize: 32,
    shape: [32, 32, 3],
    front: 'residual',
    widths: [16, 32, 64],
    hidden: [],
    classes: 10,
    ...ADAM,
  },
} satisfies Record<string, Workload>;

export type WorkloadName = keyof typeof WORKLOADS;

/** The same models at a size that no vector divides, and at a larger one. They show whether the tuning is general. */
export const OTHER_SIZES = {
  odd: {
    mlp: { batchSize: 100, shape: [700], hidden: [300, 100] },
    cnn: { batchSize: 50, shape: [30, 30, 3], widths: [20, 40], hidden: [100] },
    recsys: { batchSize: 300, widths: [40], hidden: [100] },
    lstm: { batchSize: 50, shape: [25, 20], widths: [100] },
    gpt: { batchSize: 12, shape: [50], widths: [160, 160], classes: 100 },
    resnet: { batchSize: 20, shape: [30, 30, 3], widths: [24, 40, 72] },
  },
  large: {
    mlp: { batchSize: 256, shape: [1024], hidden: [1024, 1024] },
    cnn: { batchSize: 128, shape: [32, 32, 3], widths: [32, 64], hidden: [128] },
    recsys: { batchSize: 1024, widths: [64], hidden: [128] },
    lstm: { batchSize: 64, shape: [64, 32], widths: [256] },
    gpt: { batchSize: 8, shape: [256], widths: [256, 256], classes: 512 },
    resnet: { batchSize: 64, widths: [32, 64, 128] },
  },
} satisfies Record<string, Partial<Record<WorkloadName, Partial<Workload>>>>;

/** The multiplications for one row in each of the front's products, and the features that the front gives. */
function frontProducts({ front, shape, widths }: Workload): { products: number[]; features: number } {
  const [length = 0, second = 0, third = 0] = shape;
  const width = widths.at(-1) ?? 0;
  let [side, channels] = [length, third];
  switch (front) {
    case 'none':
      return { products: [], features: length };
    case 'embeddings':
      return { products: [0], features: VOCABULARY_SIZES.length * width };
    case 'lstm':
      return { products: [second, width].map((inputs) => length * inputs * 4 * width), features: width };
    case 'transformer':
      return { products: [0, widths.length * length * width * (12 * width + 2 * length)], features: length * width };
    case 'convolutions': {
      const products = widths.map((filters) => {
        const product = (side - 2) ** 2 * 9 * channels * filters;
        [side, channels] = [Math.floor((side - 2) / 2), filters];
        return product;
      });
      return { products, features: side ** 2 * width };
    }
    case 'residual': {
      const blocks = widths.map((filters, stage) => {
        side = stage === 0 ? side : Math.ceil(side / 2);
        return side ** 2 * filters * (9 * filters + (stage === 0 ? 9 * filters : 10 * widths[stage - 1]!));
      });
      return { products: [length ** 2 * 9 * third * widths[0]!, ...blocks], features: width };
    }
  }
}

/** The multiplications and additions in a step's matrix products and convolutions, forward and backward. */
export function flopsOf(workload: Workload): number {
  const { products, features } = frontProducts(workload);
  const sizes = [features, ...workload.hidden, workload.classes];
  const [first = 0, ...later] = [...products, ...sizes.slice(1).map((units, layer) => sizes[layer]! * units)];
  // The first layer's input needs no gradient, so it has two products where the others have three.
  return 2 * workload.batchSize * later.reduce((sum, product) => sum + 3 * product, 2 * first);
}
