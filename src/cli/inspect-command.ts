// `hookstep inspect`: describes the newest checkpoint of any run.
import { existsSync } from 'node:fs';
import { evaluationsOf, loadCheckpoint } from '../index.js';
import { sizeOf } from '../runtime/value.js';
import { UsageError } from './exit-status.js';
import type { CommonFlags } from './flags.js';
import { aligned, counted, print, printJson } from './output.js';
import { headline, withoutStep } from './scores.js';

const MOST_EVALUATIONS_SHOWN = 15;

export async function inspect(dir: string, { json }: CommonFlags): Promise<void> {
  if (!existsSync(dir)) throw new UsageError(`${dir}: there is no such folder. Name the one that training wrote.`);
  const checkpoint = await loadCheckpoint(dir);
  const { globalStep, path } = checkpoint;
  const weightsSha256 = checkpoint.weightsSha256();
  const variables = [...checkpoint.variables.values()]
    .map(({ name, shape, dtype, role }) => ({ name, shape, dtype, role }))
    .sort((a, b) => (a.name < b.name ? -1 : 1));
  const evaluations = evaluationsOf(checkpoint).map((each) => ({ ...each, metrics: withoutStep(each.metrics) }));
  if (json) return printJson({ globalStep, checkpoint: path, weightsSha256, variables, evaluations });

  const weights = variables.filter(({ role }) => role === 'model');
  const weightCount = weights.reduce((sum, { shape }) => sum + sizeOf(shape), 0);
  print(
    aligned([
      ['checkpoint', path!],
      ['step', counted(globalStep)],
      ['weights', `${counted(weightCount)}, with SHA-256 ${weightsSha256}`],
    ]),
  );
  print(`\nVariables, besides ${counted(variables.length - weights.length)} that only training needs:`);
  print(aligned(weights.map(({ name, dtype, shape }) => [name, `${dtype}[${shape.join(', ')}]`])));
  if (evaluations.length === 0) return;
  const shown = evaluations.slice(-MOST_EVALUATIONS_SHOWN);
  const part = shown.length < evaluations.length ? `, the last ${shown.length} of ${evaluations.length}` : '';
  print(`\nEvaluations${part}:`);
  print(aligned(shown.map((each) => [each.name, `step ${counted(each.globalStep)}`, headline(each.metrics)])));
}
