// Draws the loss curve and the map of predictions.
import * as tf from '@tensorflow/tfjs';
import { CLASSES, examples } from './spirals.js';

const COLORS = [
  [79, 91, 239],
  [236, 122, 28],
  [15, 165, 144],
];
const LOSS_TICKS = [0.002, 0.01, 0.05, 0.2, 1];
const [LOWEST_LOSS, HIGHEST_LOSS] = [0.002, 1.5];
const MAP_SIDE = 80;
const REGION_OPACITY = 0.3;

export const byId = <T extends Element = HTMLElement>(id: string): T => document.querySelector<T>(`#${id}`)!;

export const formatStep = (step: number): string => step.toLocaleString('en');

/** In percent of the chart's height, from its top. */
const heightOf = (loss: number): number => (100 * Math.log(loss / HIGHEST_LOSS)) / Math.log(LOWEST_LOSS / HIGHEST_LOSS);

export function drawAxes(lastStep: number): void {
  const losses = LOSS_TICKS.map((loss) => {
    const y = `${heightOf(loss)}%`;
    return `<line x2="100%" y1="${y}" y2="${y}" /><text x="-8" y="${y}" dy="4" text-anchor="end">${loss}</text>`;
  });
  const steps = [0, 25, 50, 75, 100].map(
    (x) => `<text x="${x}%" y="100%" dy="22" text-anchor="middle">${formatStep((lastStep * x) / 100)}</text>`,
  );
  byId('chart').insertAdjacentHTML('afterbegin', [...losses, ...steps].join(''));
}

/** The curve reaches the right edge when there are `finalCount` losses. */
export function drawCurve(losses: readonly number[], finalCount: number): void {
  const points = losses.map((loss, index) => `${(100 * (index + 1)) / finalCount},${heightOf(loss)}`);
  byId('curve').setAttribute('points', points.join(' '));
}

function paintOn(id: string, side: number): CanvasRenderingContext2D {
  return Object.assign(byId<HTMLCanvasElement>(id), { width: side, height: side }).getContext('2d')!;
}

export function drawExamples(): void {
  const half = 400;
  const context = paintOn('points', 2 * half);
  for (const { x, y, label } of examples.filter((_, row) => row % 4 === 0)) {
    context.fillStyle = `rgb(${COLORS[label]})`;
    context.beginPath();
    context.arc(half * (1 + x), half * (1 + y), 3, 0, 2 * Math.PI);
    context.fill();
  }
}

const centerOf = (pixel: number): number => (2 * pixel + 1) / MAP_SIDE - 1;

/** The coordinates of each pixel of the map, row by row. */
export const mapPixels = tf.tensor2d(
  Array.from({ length: MAP_SIDE ** 2 }, (_, index) => [index % MAP_SIDE, Math.floor(index / MAP_SIDE)].map(centerOf)),
);

/** Mixes the classes' colors by their probabilities at each of `mapPixels`. */
export function drawRegions(probabilities: ArrayLike<number>): void {
  const image = new ImageData(MAP_SIDE, MAP_SIDE);
  for (let pixel = 0; pixel < MAP_SIDE ** 2; pixel++) {
    const mix = (channel: number): number =>
      COLORS.reduce((sum, color, label) => sum + color[channel]! * probabilities[pixel * CLASSES + label]!, 0);
    image.data.set([mix(0), mix(1), mix(2), 255 * REGION_OPACITY], 4 * pixel);
  }
  paintOn('regions', MAP_SIDE).putImageData(image, 0, 0);
}
