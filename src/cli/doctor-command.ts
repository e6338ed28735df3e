// `hookstep doctor`: takes a real training step on each engine, and passes on what stood in the way.
import * as tf from '@tensorflow/tfjs';
import { defineGraph, type EngineName, MonitoredSession, optimizers, placeholder, variable } from '../index.js';
import { aligned, print, printJson } from './output.js';

const PURPOSES: Readonly<Record<EngineName, string>> = {
  cpu: 'the default, and all that a table needs',
  wasm: 'the same results, in WebAssembly alone',
  native: 'optional: for large models, GPUs and clusters',
  tfjs: 'the slow reference',
};

type Finding = { readonly works: true } | { readonly works: false; readonly problem: string };

async function tryEngine(engine: EngineName): Promise<Finding> {
  const graph = defineGraph({ x: placeholder([]) }, ({ x }) => {
    const weight = variable('weight', () => tf.scalar(3));
    return { train: optimizers.sgd({ learningRate: 0.5 }).minimize(weight.mul(x)) };
  });
  try {
    const weight = await MonitoredSession.use({ graph, engine }, async (session) => {
      await session.run(graph.outputs.train, { x: 2 });
      return session.run('weight');
    });
    return weight === 2 ? { works: true } : { works: false, problem: `One step left a weight at ${weight}, not at 2.` };
  } catch (error) {
    return { works: false, problem: error instanceof Error ? error.message : String(error) };
  }
}

export async function doctor({ json }: { readonly json?: boolean }): Promise<void> {
  const findings: [EngineName, Finding][] = [];
  for (const engine of Object.keys(PURPOSES) as EngineName[]) findings.push([engine, await tryEngine(engine)]);
  const versions = { node: process.versions.node, tfjs: tf.version_core };
  if (json) return printJson({ versions, engines: Object.fromEntries(findings) });

  print(`Node.js ${versions.node}, TensorFlow.js ${versions.tfjs}\n`);
  print(aligned(findings.map(([engine, { works }]) => [engine, works ? 'works' : 'not available', PURPOSES[engine]])));
  for (const [engine, finding] of findings) if (!finding.works) print(`\n${engine}: ${finding.problem}`);
}
