// Shape arithmetic that the type rules, the lowerings and the engines share.
import type { Shape } from '../runtime/value.js';
import type { Window } from './ops.js';

/** The shape that all of `shapes` broadcast to, or `false` if they do not. */
export function broadcastShapes(...shapes: readonly Shape[]): Shape | false {
  const result = new Array<number>(Math.max(...shapes.map(({ length }) => length))).fill(1);
  for (const shape of shapes) {
    for (const [axis, length] of shape.entries()) {
      const index = result.length - shape.length + axis;
      if (result[index] === 1) result[index] = length;
      else if (length !== 1 && length !== result[index]) return false;
    }
  }
  return result;
}

/** How many elements apart the neighbours along each axis are, in row-major order. */
export function stridesOf(shape: Shape): number[] {
  const strides = new Array<number>(shape.length).fill(1);
  for (let axis = shape.length - 2; axis >= 0; axis--) strides[axis] = strides[axis + 1]! * shape[axis + 1]!;
  return strides;
}

/** The shape that results from moving a window of `size` over the images `x`, or `false` if it does not fit. */
export function windowedShape(
  x: Shape,
  size: readonly [number, number],
  { strides, dilations, padding }: Window,
  channels: number,
): Shape | false {
  if (x.length !== 4) return false;
  const counts = ([0, 1] as const).map((axis) => {
    const room = padding[axis][0] + x[axis + 1]! + padding[axis][1];
    const span = (size[axis] - 1) * dilations[axis] + 1;
    return Math.floor((room - span) / strides[axis]) + 1;
  });
  return counts.every((count) => count >= 1) && [x[0]!, ...counts, channels];
}

export const isUnpadded = ({ padding }: Window): boolean => padding.flat().every((count) => count === 0);
