// What `hookstep train` tells a person: what it made of the table, and what came of training.
import type { StopReason } from '../../index.js';
import { bestExportIn } from '../best-export.js';
import { countOf } from '../examples.js';
import { MOST_ONE_HOT } from '../model.js';
import { aligned, counted, headline, type Metrics, quoted, rounded, shellWord, someOf } from '../output.js';
import { taskOf } from '../recipe.js';
import { baselineOf } from './baseline.js';
import type { ColumnReport, Prepared } from './prepare.js';

const MS_PER_DAY = 86_400_000;

export function kindOf(column: ColumnReport): 'numeric' | 'categorical' | 'date' | 'ignored' {
  if (!('feature' in column)) return 'ignored';
  return column.feature.cells === 'date' ? 'date' : column.feature.kind;
}

function detailsOf(column: ColumnReport): string {
  if (!('feature' in column)) return column.leftOutAs;
  const { feature, gapCount } = column;
  const gaps = (fate: string) => (gapCount > 0 ? `; ${counted(gapCount)} missing${fate}` : '');
  if (feature.kind === 'categorical') {
    const { vocabulary } = feature;
    const size = counted(vocabulary.length, 'category', 'categories');
    return `${size}${vocabulary.length > MOST_ONE_HOT ? ', embedded' : `: ${someOf(vocabulary, 3)}`}${gaps('')}`;
  }
  const mean =
    feature.cells === 'date' ? new Date(feature.mean * MS_PER_DAY).toISOString().slice(0, 10) : rounded(feature.mean);
  return `mean ${mean}, deviation ${rounded(feature.std)}${feature.cells === 'date' ? ' days' : ''}${gaps(', imputed')}`;
}

export function describeTable(
  { rowCount, columns, recipe, settings, training, heldOut }: Prepared,
  isTaskInferred: boolean,
): string {
  const { label, model } = recipe;
  const target =
    label.kind === 'numeric'
      ? `mean ${rounded(label.mean)}, deviation ${rounded(label.std)}`
      : `${counted(label.vocabulary.length)} classes: ${someOf(label.vocabulary)}`;
  const mayBeAmounts =
    isTaskInferred && label.kind === 'categorical' && label.cells === 'number' && label.vocabulary.length > 2;
  const layers = model.kind === 'linear' ? '' : `, layers ${model.hidden.join(',')}`;
  return [
    `Rows:    ${counted(rowCount)} read; training on ${counted(countOf(training))}, evaluating on ${counted(countOf(heldOut))}`,
    `Task:    ${taskOf(label)} of ${quoted(label.name)} (${target})${mayBeAmounts ? '; for amounts, pass --task regression' : ''}`,
    `Model:   ${model.kind}${layers}, batches of ${settings.batchSize}, learning rate ${model.learningRate}`,
    'Columns:',
    aligned(columns.map((column) => [column.name, kindOf(column), detailsOf(column)])),
    '',
  ].join('\n');
}

export interface Outcome {
  readonly modelDir: string;
  readonly globalStep: number;
  readonly stopReason: StopReason;
  /** Absent when a signal came before the first evaluation, and in a cluster's other tasks. */
  readonly best: { readonly globalStep: number; readonly metrics: Metrics } | undefined;
}

export function describeOutcome(prepared: Prepared, { modelDir, globalStep, stopReason, best }: Outcome): string {
  const step = counted(globalStep);
  if (stopReason.kind === 'signal') {
    return `Paused at step ${step} (${stopReason.message}) and saved in ${modelDir}. The same command goes on from there.`;
  }
  if (!best) return `Finished at step ${step}. This task of the cluster does not export.`;
  const mayImprove = stopReason.kind === 'maxSteps' && best.globalStep === globalStep;
  return [
    `Finished at step ${step}. The best model is that of step ${counted(best.globalStep)}${mayImprove ? ', so a higher --max-steps may improve it' : ''}.`,
    aligned([
      [`on ${counted(countOf(prepared.heldOut), 'held-out row')}`, headline(best.metrics)],
      ['guessing would give', headline(baselineOf(prepared))],
      ['exported to', bestExportIn(modelDir)],
      ['to use it', `hookstep predict ${shellWord(modelDir)} new-rows.csv`],
    ]),
  ].join('\n');
}
