// The time and peak memory of the command line and of `Dataset.fromCsv`, on generated tables of 20 columns, beside
// csv-parse, which only splits the text into cells. Run it on a quiet machine:
//   npm run build && npx tsx bench/tables-size.ts [ROWS...]
import { spawnSync } from 'node:child_process';
import { appendFileSync, mkdtempSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const dist = (path: string): URL => new URL(`../dist/${path}`, import.meta.url);
const HOOKSTEP = fileURLToPath(dist('cli/main.js'));
const REPORT_MEMORY = `data:text/javascript,process.on('exit', () => console.error('maxRSS', process.resourceUsage().maxRSS))`;
const FROM_CSV = `
  import { Dataset } from '${dist('index.js')}';
  for await (const _ of Dataset.fromCsv(process.argv[1]).batch(256));`;
const CSV_PARSE = `
  import { createReadStream } from 'node:fs';
  import { parse } from '${import.meta.resolve('csv-parse')}';
  createReadStream(process.argv[1]).pipe(parse()).resume();`;
const ROWS_PER_WRITE = 10_000;

/**
 * An id, 13 numbers (one with missing values), a date, four columns of 3 to 5,000 categories, and a label of two
 * classes.
 */
function writeTable(path: string, rowCount: number): void {
  let state = 1;
  // Park and Miller's generator, so that every run reads the same file.
  const random = (): number => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
  const sizes = [3, 12, 200, 5000];
  const names = [
    ...Array.from({ length: 13 }, (_, index) => `x${index}`),
    'day',
    ...sizes.map((size) => `one_of_${size}`),
  ];
  const row = (id: number): string => {
    const numbers = Array.from({ length: 13 }, () => 200 * random() - 100);
    const categories = sizes.map((size) => Math.floor(size * random()));
    const logit = numbers[0]! / 50 + (numbers[1]! * numbers[2]!) / 3000 + (categories[2]! % 3) - 1;
    const day = new Date(1.5e12 + 2e11 * random()).toISOString().slice(0, 10);
    const cells = numbers.map((number, index) => (index === 12 && random() < 0.05 ? '' : number.toFixed(2)));
    const label = random() < 1 / (1 + Math.exp(-logit)) ? 'yes' : 'no';
    return `${[`row-${id}`, ...cells, day, ...categories.map((category) => `c${category}`), label]}\n`;
  };
  appendFileSync(path, `${['id', ...names, 'label']}\n`);
  for (let start = 0; start < rowCount; start += ROWS_PER_WRITE) {
    const length = Math.min(ROWS_PER_WRITE, rowCount - start);
    appendFileSync(path, Array.from({ length }, (_, index) => row(start + index)).join(''));
  }
}

function measure(args: readonly string[]): { seconds: number; 'peak MB': number } {
  const start = performance.now();
  const { status, stderr } = spawnSync(process.execPath, ['--import', REPORT_MEMORY, ...args], {
    stdio: ['ignore', 'ignore', 'pipe'],
    encoding: 'utf8',
  });
  if (status !== 0) throw new Error(stderr);
  const kibibytes = Number(/maxRSS (\d+)/.exec(stderr)![1]);
  return {
    seconds: Number(((performance.now() - start) / 1000).toFixed(1)),
    'peak MB': Math.round((kibibytes * 1024) / 1e6),
  };
}

const rowCounts = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [100_000, 1_000_000];
for (const rowCount of rowCounts) {
  const folder = mkdtempSync(join(tmpdir(), 'hookstep-bench-'));
  try {
    const [data, run] = [join(folder, 'table.csv'), join(folder, 'run')];
    writeTable(data, rowCount);
    console.log(`${rowCount.toLocaleString('en-US')} rows, ${Math.round(statSync(data).size / 1e6)} MB`);
    console.table({
      'train, untuned': measure([HOOKSTEP, 'train', data, '--label', 'label', '--model-dir', run, '--quiet']),
      evaluate: measure([HOOKSTEP, 'evaluate', run, data]),
      predict: measure([HOOKSTEP, 'predict', run, data]),
      'Dataset.fromCsv, one pass': measure(['--input-type=module', '--eval', FROM_CSV, data]),
      'csv-parse alone, one pass': measure(['--input-type=module', '--eval', CSV_PARSE, data]),
    });
  } finally {
    rmSync(folder, { recursive: true });
  }
}
