// `npm run bench`: hookstep's engines beside their peers. Progress goes to standard error, and the tables to standard output.
import { execSync } from 'node:child_process';
import { Command, Option } from 'commander';
import { CONTENDERS, type ContenderName, measure, measurePeak, NODE_CONTENDERS } from './contenders.js';
import { measureHookCosts } from './hook-costs.js';
import { nodeCommand, outputOf } from './processes.js';
import { report } from './report.js';
import { Results } from './results.js';
import { WORKLOADS, type WorkloadName } from './specs.js';

const choiceOf = (flags: string, description: string, choices: object) =>
  new Option(flags, description).choices(Object.keys(choices));

const options = new Command('npm run bench --')
  .option('--python', 'also install and run tf.estimator, Keras, PyTorch and JAX')
  .addOption(choiceOf('--contenders <names...>', 'run only these', CONTENDERS))
  .addOption(choiceOf('--workloads <names...>', 'run only these', WORKLOADS).default(Object.keys(WORKLOADS), 'all'))
  .addOption(
    new Option('--runs <count>', 'how many runs each median is of').choices(['1', '3', '5', '7', '9']).default('3'),
  )
  .parse()
  .opts<{ python?: boolean; contenders?: ContenderName[]; workloads: WorkloadName[]; runs: string }>();

const { workloads } = options;
const runs = Number(options.runs);
const asked = options.contenders ?? (Object.keys(options.python ? CONTENDERS : NODE_CONTENDERS) as ContenderName[]);

execSync('npx tsc --project bench', { stdio: 'inherit' });
// This installs whatever is missing, before anything is timed.
for (const name of asked) CONTENDERS[name].command('iris');
const hasNative = asked.includes('native') && (await measure(CONTENDERS.native, 'iris')) !== 'fails';
const contenders = asked.filter((name) => name !== 'native' || hasNative);

const results = new Results();
const peakGigaflops = await measurePeak();
// Contenders take turns, so that a slow spell of the machine falls on all of them.
for (const workload of workloads) {
  for (let run = 0; run < runs; run++) {
    for (const name of contenders) {
      if (!results.failure(name, workload)) results.add(name, workload, await measure(CONTENDERS[name], workload));
    }
  }
}
// These two are costs of the loop, so they go with the workload that measures the loop.
const measuresLoop = contenders.includes('wasm') && workloads.includes('iris');
const hookCosts = measuresLoop ? await measureHookCosts(runs) : [];
const savePause = measuresLoop ? [await outputOf(nodeCommand('save-pause'))] : [];
console.log([...report({ results, contenders, workloads, peakGigaflops, hookCosts }), ...savePause].join('\n\n'));
