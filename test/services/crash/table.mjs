// The table that the jobs train on. Its length is prime, so that no batch or schedule lines up with an epoch.
import { writeFileSync } from 'node:fs';

export const CITIES = ['Lima', 'Oslo', 'Pune', 'Suva', 'Kobe'];

/** One label in five is wrong, so that a model soon stops improving. */
export const ROWS = Array.from({ length: 307 }, (_, row) => {
  const [a, b, city] = [Math.sin(row), Math.cos(row * 1.7), (row * row) % CITIES.length];
  return { a, b, city, label: Number(a - b + city / 2 > 1 !== (row % 5 === 0)) };
});

export function writeTable(path) {
  const lines = ROWS.map(({ a, b, city, label }) => [a.toFixed(4), b.toFixed(4), CITIES[city], label].join());
  writeFileSync(path, ['a,b,city,label', ...lines, ''].join('\n'));
}
