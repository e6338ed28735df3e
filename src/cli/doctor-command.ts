// `hookstep doctor`: takes a real training step on each engine, and reports why any of them failed.
import * as tf from '@tensorflow/tfjs';
import { chooseTarget } from '#platform/engines/cpu/x64/host';
import { TARGET_LABELS, type TargetName } from '../engines/cpu/target.js';
import {
  defineGraph,
  type EngineName,
  MonitoredSession,
  optimizers,
  placeholder,
  type Value,
  variable,
} from '../index.js';
import { messageOf } from '../runtime/errors.js';
import { aligned, print, printJson } from './output.js';

const PURPOSES: Readonly<Record<EngineName, string>> = {
  cpu: 'the default, and all that a table needs',
  wasm: 'the same results, in WebAssembly alone',
  native: 'optional: for large models, GPUs and clusters',
  tfjs: 'the slow reference',
};

// The smallest kernels do not run as machine code, so the step needs this many weights.
const WEIGHT_COUNT = 4096;

type Finding =
  | { readonly works: true; readonly target?: TargetName; readonly reason?: string }
  | { readonly works: false; readonly problem: string };

async function tryEngine(engine: EngineName): Promise<Finding> {
  const graph = defineGraph({ x: placeholder([]) }, ({ x }) => {
    const weights = variable('weights', () => tf.fill([WEIGHT_COUNT], 3));
    return { train: optimizers.sgd({ learningRate: 0.5 }).minimize(weights.mul(x).sum()) };
  });
  try {
    const weights = await MonitoredSession.use({ graph, engine }, async (session) => {
      await session.run(graph.outputs.train, { x: 2 });
      return (await session.run('weights')) as Value;
    });
    const wrong = weights!.data.find((weight) => weight !== 2);
    if (wrong !== undefined) return { works: false, problem: `One step left a weight at ${wrong}, not at 2.` };
  } catch (error) {
    return { works: false, problem: messageOf(error) };
  }
  if (engine !== 'cpu') return { works: true };
  const { target, reason } = chooseTarget();
  return { works: true, target, reason };
}

export async function doctor({ json }: { readonly json?: boolean }): Promise<void> {
  const findings: [EngineName, Finding][] = [];
  for (const engine of Object.keys(PURPOSES) as EngineName[]) findings.push([engine, await tryEngine(engine)]);
  const versions = { node: process.versions.node, tfjs: tf.version_core };
  if (json) return printJson({ versions, engines: Object.fromEntries(findings) });

  print(`Node.js ${versions.node}, TensorFlow.js ${versions.tfjs}\n`);
  print(aligned(findings.map(([engine, { works }]) => [engine, works ? 'works' : 'not available', PURPOSES[engine]])));
  for (const [engine, finding] of findings) {
    if (!finding.works) print(`\n${engine}: ${finding.problem}`);
    else if (finding.target)
      print(`\n${engine}: It generates ${TARGET_LABELS[finding.target]}, because ${finding.reason}.`);
  }
}
