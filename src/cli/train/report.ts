// What `hookstep train` reports: how it interpreted the table, and the result of training.

import { MS_PER_DAY } from '../../data/table/dates.js';
import type { StopReason } from '../../index.js';
import { type Best, bestExportIn } from '../best-export.js';
import { countOf } from '../examples.js';
import type { TrainFlags } from '../flags.js';
import { MOST_ONE_HOT } from '../model.js';
import { aligned, counted, quoted, rounded, shellWord, someOf } from '../output.js';
import { type Feature, type Label, positiveClassOf, taskOf } from '../recipe.js';
import { headline } from '../scores.js';
import { baselineOf } from './baseline.js';
import type { ColumnReport, Prepared } from './prepare.js';

function kindOf(column: ColumnReport): 'numeric' | 'categorical' | 'date' | 'text' | 'ignored' {
  if (!('feature' in column)) return 'ignored';
  if (column.feature.kind === 'words') return 'text';
  return column.feature.cells === 'date' ? 'date' : column.feature.kind;
}

function describeValues(feature: Feature): string {
  if (feature.kind === 'categorical') {
    const { vocabulary } = feature;
    const size = counted(vocabulary.length, 'category', 'categories');
    return vocabulary.length > MOST_ONE_HOT ? `${size}, embedded` : `${size}: ${someOf(vocabulary, 3)}`;
  }
  if (feature.kind === 'words') return `${counted(feature.vocabulary.length)} words and pairs of words`;
  const { cells, std, origin = 0, boundaries, cycles = [], inMonth, codes } = feature;
  const mean = origin + feature.mean;
  const scale =
    cells === 'date'
      ? `mean ${new Date(mean * MS_PER_DAY).toISOString().slice(0, 10)}, deviation ${rounded(std)} days`
      : `mean ${rounded(mean)}, deviation ${rounded(std)}`;
  const parts = [...cycles, ...(inMonth ? ['day of the month'] : [])];
  return [
    scale,
    boundaries ? `, in ${boundaries.length - 1} pieces` : '',
    parts.length > 0 ? `; with its ${parts.join(', ')}` : '',
    codes ? `; also as ${counted(codes.length, 'category', 'categories')}` : '',
  ].join('');
}

function describeColumn(column: ColumnReport): string {
  if (!('feature' in column)) return column.leftOutAs;
  const { feature, gapCount } = column;
  if (gapCount === 0) return describeValues(feature);
  return `${describeValues(feature)}; ${counted(gapCount)} missing${feature.kind === 'numeric' ? ', imputed' : ''}`;
}

function describeTask(label: Label, isInferred: boolean): string {
  const task = `${taskOf(label)} of ${quoted(label.name)}`;
  if (label.kind === 'numeric') return `${task} (mean ${rounded(label.mean)}, deviation ${rounded(label.std)})`;
  const { vocabulary, cells } = label;
  const mayBeAmounts = isInferred && cells === 'number' && vocabulary.length > 2;
  const classes = `${counted(vocabulary.length)} classes: ${someOf(vocabulary)}`;
  const positive = positiveClassOf(label);
  if (positive !== undefined) return `${task} (${classes}); the positive class is ${quoted(positive)}`;
  return `${task} (${classes})${mayBeAmounts ? '; for amounts, pass --task regression' : ''}`;
}

export function describePlan(prepared: Prepared, { task, earlyStop }: TrainFlags): string {
  const { rowCount, columns, recipe, settings, training, heldOut } = prepared;
  const { label, model } = recipe;
  const layers = model.kind === 'linear' ? '' : `, layers ${model.hidden.join(',')}`;
  const sooner = earlyStop ? ', or sooner if the model stops improving' : '';
  return [
    `Rows:    ${counted(rowCount)} read; training on ${counted(countOf(training))}, evaluating on ${counted(countOf(heldOut))}`,
    `Task:    ${describeTask(label, task === undefined)}`,
    `Model:   ${model.kind}${layers}, batches of ${settings.batchSize}, learning rate ${model.learningRate}`,
    `Until:   step ${counted(settings.maxSteps)}${sooner}; Ctrl-C saves and pauses`,
    'Columns:',
    aligned(columns.map((column) => [column.name, kindOf(column), describeColumn(column)])),
    '',
  ].join('\n');
}

export interface Outcome {
  readonly modelDir: string;
  readonly resumedFrom: number | null;
  readonly globalStep: number;
  readonly stopReason: StopReason;
  /** There is no best model if a signal came before the first evaluation, and in a cluster's other tasks. */
  readonly best: Best | undefined;
}

export function describeOutcome(prepared: Prepared, { modelDir, globalStep, stopReason, best }: Outcome): string {
  const step = counted(globalStep);
  if (stopReason.kind === 'signal') {
    return `Paused at step ${step} (${stopReason.message}) and saved in ${modelDir}. The same command goes on from there.`;
  }
  if (!best) return `Finished at step ${step}. This task of the cluster does not export.`;
  const mayImprove = stopReason.kind === 'maxSteps' && best.globalStep === globalStep;
  const advice = mayImprove ? ', so a higher --max-steps may improve it' : '';
  return [
    `Finished at step ${step}. The best model is that of step ${counted(best.globalStep)}${advice}.`,
    aligned([
      [`on ${counted(countOf(prepared.heldOut), 'held-out row')}`, headline(best.metrics)],
      ['guessing would give', headline(baselineOf(prepared))],
      ['exported to', bestExportIn(modelDir)],
      ['to use it', `hookstep predict ${shellWord(modelDir)} new-rows.csv`],
    ]),
  ].join('\n');
}

/** What `--json` prints. */
export function resultOf({ recipe: { label }, rowCount, columns }: Prepared, { best, ...outcome }: Outcome): object {
  return {
    task: taskOf(label),
    label: label.name,
    positive: positiveClassOf(label),
    rows: rowCount,
    columns: Object.fromEntries(columns.map((column) => [column.name, kindOf(column)])),
    ...outcome,
    bestStep: best?.globalStep ?? null,
    metrics: best?.metrics ?? null,
  };
}
