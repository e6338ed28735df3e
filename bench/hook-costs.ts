// Measures what hooks cost the loop. Each set of hooks has its own process, because V8 specializes the loop's code to
// the hooks that it has seen. The processes take short turns, because a shared machine's speed drifts by more than
// hooks cost.
import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { type Row, table, target, withSpread } from './markdown.js';
import { compiledScript, withTemporaryFolder } from './processes.js';
import { median } from './results.js';

const [WARM_UP_TURNS, COUNTED_TURNS] = [75, 150];

/** How many hooks read the loss, and their period in steps if it is not every step. */
type Hooks = readonly [count: number, everySteps?: number];

interface Comparison {
  readonly title: string;
  readonly hooks: Hooks;
  readonly against: Hooks;
  readonly target: number;
}

const COMPARISONS: readonly Comparison[] = [
  { title: 'Ten on every step, over one', hooks: [10], against: [1], target: 0.5 },
  { title: 'Ten due every 100 steps, over none', hooks: [10, 100], against: [0], target: 0.9 },
];

/** The speed of the turn that the child is taking. */
function endOfTurn(child: ChildProcess): Promise<number> {
  return new Promise((resolve, reject) => {
    const fail = () => reject(new Error(`${child.spawnargs.join(' ')} ended early.`));
    child.once('exit', fail).once('message', (speed) => {
      child.off('exit', fail);
      resolve(Number(speed));
    });
  });
}

function takeTurn(child: ChildProcess): Promise<number> {
  child.send('go');
  return endOfTurn(child);
}

async function compare({ hooks, against }: Comparison, env: NodeJS.ProcessEnv): Promise<number> {
  const start = (set: Hooks) =>
    fork(compiledScript('contenders/turns'), set.map(String), {
      env,
      execArgv: [],
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    });
  const children = [start(hooks), start(against)] as const;
  const exits = children.map((child) => once(child, 'exit'));
  try {
    await Promise.all(children.map(endOfTurn));
    const ratios: number[] = [];
    while (ratios.length < WARM_UP_TURNS + COUNTED_TURNS) {
      ratios.push((await takeTurn(children[0])) / (await takeTurn(children[1])));
    }
    return median(ratios.slice(WARM_UP_TURNS));
  } finally {
    for (const child of children) child.kill('SIGKILL');
    await Promise.all(exits);
  }
}

/** A table of the speed with each comparison's `hooks`, as a fraction of the speed with its `against`. */
export async function measureHookCosts(runs: number): Promise<string> {
  const rows: Row[] = [];
  for (const comparison of COMPARISONS) {
    const ratios: number[] = [];
    while (ratios.length < runs) {
      ratios.push(await withTemporaryFolder((env) => compare(comparison, env)));
      console.error(`iris, hooks. ${comparison.title}: ${ratios.at(-1)!.toFixed(3)}`);
    }
    const verdict = target(comparison.target, median(ratios) >= comparison.target);
    rows.push([comparison.title, `${withSpread(ratios, '×')} ${verdict}`]);
  }
  return table(['Hooks that fetch the loss, on `iris`', 'Ratio of speeds (target)'], rows);
}
