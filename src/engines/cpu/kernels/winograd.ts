// A 3 × 3 convolution, and its filter's gradient, with 16 multiplications for each 2 × 2 pixels in place of 36.
// This is F(2 × 2, 3 × 3) of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks" (2016).
//
//     for each band of 2 × 2 patches of the output                       (shared between threads)
//       v[16, patch, input] = the 4 × 4 pixels under each patch, transformed
//       m[16, patch, output] = v × u, where u[16, input, output] is the transformed filter
//       store the patches of m, transformed back
//
// For the filter's gradient, m is the transformed dy, and the kernel adds vᵀ × m to u. A band is small enough for v and
// m to stay in the cache, and each thread has its own buffers for them.
import { type Shape, sizeOf } from '../../../runtime/value.js';
import { currentTarget, type I32, type Vector } from '../ir/builder.js';
import { floats, i32 } from '../ir/instructions.js';
import { type Cursor, ELEMENT_BYTES, LINE_ELEMENTS, load, shifted, store } from './cursor.js';
import type { Formula } from './formula.js';
import type { Kernel } from './kernel.js';
import { evenStep, type Layout, type Level, SharedLoops, type Tile, walk } from './loop-nest.js';
import { multiplyStack, type Panels } from './product.js';

// The axes of the layout. The rows and columns are the output's. Each group has its own sum of the filter's gradient.
const [GROUP, IMAGE, ROW, COLUMN, INPUT, OUTPUT] = [0, 1, 2, 3, 4, 5];

/** The tensors are the padded images, the output or its gradient, and `u`. */
interface WinogradLayout extends Layout {
  /** The stride between the 16 matrices of `u`. */
  readonly matrixStride: number;
}

/** The number of values in a transformed patch. */
export const POINTS = 16;
/**
 * The filter's gradient is computed in blocks of this many inputs and outputs, which stay in the second-level cache.
 */
export const GRADIENT_BLOCK = { inputs: 32, outputs: 64 } as const;

// A band has enough patches to make it worthwhile to read `u`, or to add to it.
const PATCHES_IN_BAND = { small: 16, large: 48, gradient: 32 };
const MOST_ELEMENTS_IN_CACHE = 2 ** 16;

const { add, sub } = floats;

/** Two or four values along one axis. Each is computed on demand, so that few registers are in use at once. */
type Line = (index: number) => Vector;
/** How each value of one line is computed from another line. */
type Transform = readonly ((line: Line) => Vector)[];

const INPUT_TRANSFORM: Transform = [
  (d) => sub(d(0), d(2)),
  (d) => add(d(1), d(2)),
  (d) => sub(d(2), d(1)),
  (d) => sub(d(1), d(3)),
];
const OUTPUT_TRANSFORM: Transform = [(m) => add(add(m(0), m(1)), m(2)), (m) => sub(sub(m(1), m(2)), m(3))];
/** The transpose of `OUTPUT_TRANSFORM`. */
const GRADIENT_TRANSFORM: Transform = [
  (dy) => dy(0),
  (dy) => add(dy(0), dy(1)),
  (dy) => sub(dy(0), dy(1)),
  (dy) => floats.neg(dy(1)),
];

/** Transforms down the columns and then along the rows, and passes on the results that lie within `shape`. */
function transformPatch(
  transform: Transform,
  read: (row: number, column: number) => Vector,
  [rows, columns]: Shape,
  write: (row: number, column: number, value: Vector) => void,
): void {
  for (let row = 0; row < rows!; row++) {
    const known: Vector[] = [];
    function line(column: number): Vector {
      known[column] ??= transform[row]!((index) => read(index, column));
      return known[column];
    }
    for (let column = 0; column < columns!; column++) write(row, column, transform[column]!(line));
  }
}

/**
 * The layout of a buffer of `[16, patch, channel]`. A spare cache line after each of the 16 matrices keeps them from
 * competing for the same cache sets.
 */
class BandBuffer {
  readonly patches: number;
  readonly patchStride: number;
  readonly matrixStride: number;

  constructor(
    readonly band: Shape,
    readonly channelAxis: number,
  ) {
    this.patches = band[IMAGE]! * Math.ceil(band[ROW]! / 2) * Math.ceil(band[COLUMN]! / 2);
    this.patchStride = Math.ceil(band[channelAxis]! / LINE_ELEMENTS) * LINE_ELEMENTS;
    this.matrixStride = this.patches * this.patchStride + LINE_ELEMENTS;
  }

  get size(): number {
    return POINTS * this.matrixStride;
  }

  /** Visits each vector of channels of each patch, with its pixels in `pixels` and its points in this buffer. */
  forEachPatch(address: I32, pixels: Cursor, visit: (patch: Patch) => void): void {
    const { band, channelAxis, patchStride, matrixStride } = this;
    const patchRow = Math.ceil(band[COLUMN]! / 2) * patchStride;
    // A patch is two pixels long, so a pixel's stride is half of a patch's.
    const strides = [0, Math.ceil(band[ROW]! / 2) * patchRow, patchRow / 2, patchStride / 2, 0, 0].with(channelAxis, 1);
    const levels = [IMAGE, ROW, COLUMN, channelAxis].map((axis, index) => ({
      axis,
      step: [1, 2, 2, currentTarget().lanes][index]!,
    }));
    walk({ shape: band, cursors: [pixels, { address, offset: 0, strides }] }, levels, ({ shape, cursors }) => {
      const [corner, points] = cursors as [Cursor, Cursor];
      visit({
        shape: [shape[ROW]!, shape[COLUMN]!],
        pixel: (row, column) => shifted(shifted(corner, ROW, row), COLUMN, column),
        point: (row, column) => ({ ...points, offset: points.offset + (4 * row + column) * matrixStride }),
        load: (cursor) => load(cursor, channelAxis, shape[channelAxis]!),
        store: (cursor, value) => store(cursor, channelAxis, shape[channelAxis]!, value),
      });
    });
  }

  /** Transforms each patch's pixels into its points. `border` is how far the pixels reach past the output's patch. */
  fill(address: I32, pixels: Cursor, transform: Transform, border: number): void {
    this.forEachPatch(address, pixels, ({ shape: [rows, columns], pixel, point, load, store }) => {
      // At an odd edge the patch is cut short, and the missing pixels count as 0.
      const read = (row: number, column: number) =>
        row < rows! + border && column < columns! + border ? load(pixel(row, column)) : floats.of(0);
      transformPatch(transform, read, [4, 4], (row, column, value) => store(point(row, column), value));
    });
  }
}

interface Patch {
  /** The patch's shape in the output: 2 × 2, or less at an odd edge. */
  readonly shape: Shape;
  pixel(row: number, column: number): Cursor;
  point(row: number, column: number): Cursor;
  load(cursor: Cursor): Vector;
  store(cursor: Cursor, value: Vector): void;
}

const storing = (accumulates: boolean): Formula => ({
  terms: [{ kind: 'product' }],
  stores: [{ term: 0, tensor: 0, accumulates }],
});

/** The loops over bands of about `patches` patches. A band is several small images, several rows, or part of a row. */
function bandLevels(shape: Shape, patches: number): Level[] {
  let room = patches;
  return [COLUMN, ROW, IMAGE]
    .map((axis) => {
      const side = axis === IMAGE ? 1 : 2;
      const count = evenStep(Math.ceil(shape[axis]! / side), Math.max(1, Math.round(room)));
      room /= Math.ceil(shape[axis]! / side);
      return { axis, step: side * count };
    })
    .reverse();
}

function levelsFor(shape: Shape, result: 'output' | 'filter'): Level[] {
  if (result === 'output') {
    const isSmall = POINTS * shape[INPUT]! * shape[OUTPUT]! <= MOST_ELEMENTS_IN_CACHE;
    return bandLevels(shape, PATCHES_IN_BAND[isSmall ? 'small' : 'large']);
  }
  // The bands decide the order of the sums here, so they must not depend on the target.
  return [
    { axis: GROUP, step: 1 },
    { axis: INPUT, step: GRADIENT_BLOCK.inputs },
    { axis: OUTPUT, step: GRADIENT_BLOCK.outputs },
    ...bandLevels(shape, PATCHES_IN_BAND.gradient),
  ];
}

/**
 * The kernel's tensors are `(images, u, room, output)` for the output, and `(images, dy, room, u)` for the filter's
 * gradient. `room` is working memory, with `elementsPerThread` elements for each thread.
 */
export function winogradKernel(panels: Panels, layout: WinogradLayout, result: 'output' | 'filter') {
  const levels = levelsFor(layout.shape, result);
  const loops = new SharedLoops(layout, levels, 3);
  const largestBand = levels.reduce(
    (band, { axis, step }) => band.with(axis, Math.min(band[axis]!, step)),
    layout.shape,
  );
  const elementsPerThread = new BandBuffer(largestBand, INPUT).size + new BandBuffer(largestBand, OUTPUT).size;

  function convolveBand({ shape, cursors }: Tile, room: I32): void {
    const [images, output, u] = cursors as [Cursor, Cursor, Cursor];
    const [v, m] = [new BandBuffer(shape, INPUT), new BandBuffer(shape, OUTPUT)];
    const [vAddress, mAddress] = [room, i32.add(room, v.size * ELEMENT_BYTES)];
    // These cursors have the axes [matrix, patch, input, output].
    const inV = { address: vAddress, offset: 0, strides: [v.matrixStride, v.patchStride, 1, 0] };
    const inM = { address: mAddress, offset: 0, strides: [m.matrixStride, m.patchStride, 0, 1] };
    const inU = { ...u, strides: [layout.matrixStride, 0, u.strides[INPUT]!, u.strides[OUTPUT]!] };
    const multiply = (tensors: Cursor[], axes: number[], formula: Formula) => {
      const pick = (values: readonly number[]) => axes.map((axis) => values[axis]!);
      const picked = tensors.map((cursor) => ({ ...cursor, strides: pick(cursor.strides) }));
      multiplyStack(
        { shape: pick([POINTS, v.patches, shape[INPUT]!, shape[OUTPUT]!]), cursors: picked },
        panels,
        formula,
      );
    };

    v.fill(vAddress, images, INPUT_TRANSFORM, 2);
    if (result === 'filter') {
      m.fill(mAddress, output, GRADIENT_TRANSFORM, 0);
      multiply([inU, inV, inM], [0, 2, 3, 1], storing(true));
      return;
    }
    multiply([inM, inV, inU], [0, 1, 3, 2], storing(false));
    m.forEachPatch(mAddress, output, ({ shape: patch, pixel, point, load, store }) => {
      const read = (row: number, column: number) => load(point(row, column));
      transformPatch(OUTPUT_TRANSFORM, read, patch, (row, column, value) => store(pixel(row, column), value));
    });
  }

  const kernel: Kernel = {
    name: 'winograd',
    spec: { layout, result, panels },
    target: panels.target,
    units: loops.units,
    cycles: (sizeOf(layout.shape) * POINTS) / 4 / panels.target.lanes / 2,
    emit([images, given, room, computed], share) {
      const ownRoom = i32.add(room!, i32.mul(share.thread, elementsPerThread * ELEMENT_BYTES));
      const [output, u] = result === 'output' ? [computed!, given!] : [given!, computed!];
      loops.walk([images!, output, u], share, (band) => convolveBand(band, ownRoom));
    },
  };
  return { kernel, elementsPerThread };
}
