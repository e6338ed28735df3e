// `npm run bench`: hookstep's engines beside their peers. Progress goes to standard error, and the tables to standard output.
import { execSync } from 'node:child_process';
import { Command, Option } from 'commander';
import { CONTENDERS, type ContenderName, measure, measurePeak, NODE_CONTENDERS, PEERS } from './contenders.js';
import { measureHookCosts } from './hook-costs.js';
import { measureOtherSizes } from './other-sizes.js';
import { nodeCommand, outputOf } from './processes.js';
import { report } from './report.js';
import { Results } from './results.js';
import { WORKLOADS, type WorkloadName } from './specs.js';

const EXTRAS = ['hooks', 'sizes', 'saving'] as const;
// Runs vary by about a fifth, so a peer that starts below this fraction of the fastest peer's speed will not overtake
// it.
const FAR_BEHIND = 0.7;

const choiceOf = (flags: string, description: string, choices: readonly string[]) =>
  new Option(flags, description).choices(choices);

const options = new Command('npm run bench --')
  .option('--python', 'also install and run tf.estimator, Keras, PyTorch and JAX')
  .addOption(choiceOf('--contenders <names...>', 'run only these', Object.keys(CONTENDERS)))
  .addOption(choiceOf('--workloads <names...>', 'run only these', Object.keys(WORKLOADS)))
  .addOption(choiceOf('--extras <names...>', 'what else to measure', [...EXTRAS, 'none']).default(EXTRAS, 'all'))
  .addOption(choiceOf('--runs <count>', 'how many runs each median is of', ['1', '3', '5', '7', '9']).default('3'))
  .option('--quick', 'run a peer only once on a workload if it is then far behind the fastest peer')
  .parse()
  .opts<{
    python?: boolean;
    contenders?: ContenderName[];
    workloads?: WorkloadName[];
    extras: string[];
    runs: string;
    quick?: boolean;
  }>();

const { extras, workloads = Object.keys(WORKLOADS) as WorkloadName[] } = options;
const runs = Number(options.runs);
const asked = options.contenders ?? (Object.keys(options.python ? CONTENDERS : NODE_CONTENDERS) as ContenderName[]);

execSync('npx tsc --project bench', { stdio: 'inherit' });
// This installs whatever is missing, before anything is timed.
for (const name of asked) CONTENDERS[name].command(WORKLOADS.iris);
const hasNative = asked.includes('native') && (await measure(CONTENDERS.native, 'iris', WORKLOADS.iris)) !== 'fails';
const contenders = asked.filter((name) => name !== 'native' || hasNative);

const results = new Results();

function isWorthRepeating(name: ContenderName, workload: WorkloadName): boolean {
  if (results.failure(name, workload)) return false;
  if (!options.quick || !PEERS.includes(name)) return true;
  return results.median(name, workload) >= FAR_BEHIND * results.median(results.fastest(PEERS, workload)!, workload);
}

const peakGigaflops = await measurePeak();
// Contenders take turns, so that a slow period on the machine affects them all.
for (const workload of workloads) {
  for (let run = 0, left = contenders; run < runs; run++) {
    for (const name of left)
      results.add(name, workload, await measure(CONTENDERS[name], workload, WORKLOADS[workload]));
    left = left.filter((name) => isWorthRepeating(name, workload));
  }
}
const print = (paragraph: string) => console.log(`${paragraph}\n`);
report({ results, contenders, workloads, peakGigaflops }).forEach(print);
if (extras.includes('hooks')) print(await measureHookCosts(runs));
if (extras.includes('sizes')) print(await measureOtherSizes(workloads, results));
if (extras.includes('saving')) print(await outputOf(nodeCommand('save-pause')));
