// A diagnosis in words.
import type { OpName } from '../graph/ops.js';
import type { Diagnosis, OperandRange, SourceLine } from '../runtime/diagnosis.js';
import { roundToDigits } from '../runtime/numbers.js';
import { formatShape } from '../runtime/value.js';

/** What the message needs beyond the public fields. */
export interface Cause extends Pick<Diagnosis, 'phase' | 'op' | 'source' | 'layer' | 'rows' | 'operands'> {
  /** NaN or an infinity. */
  readonly value: number;
  /** The primitive inside the kernel that made it, and that primitive's own operands. */
  readonly primitive: OpName;
  readonly direct: readonly OperandRange[];
  readonly part?: 'the loss' | 'a regularizer' | 'the learning rate' | undefined;
  /** In the update, the variable that the value was meant for or was found in. */
  readonly variable?: string | undefined;
}

/** No healthy activation or weight is this large, and its fourth power is near the end of float32. */
const HUGE = 1e9;
const MOST_ROWS_LISTED = 8;
const MOST_OPERANDS_LISTED = 4;

const ADVICE: Partial<Record<OpName, string>> = {
  log: 'A logarithm needs a positive operand. Add a small epsilon, or compute the loss from logits.',
  log1p: 'log1p needs an operand above -1. Clip it first.',
  sqrt: 'A square root needs an operand that is not negative. Clip it at 0, and add a small epsilon.',
  exp: 'exp overflows above 88.7. Subtract the maximum first, clip the operand, or lower the learning rate.',
  div: 'Add a small epsilon to the divisor.',
  pow: 'A power needs a positive base, unless its exponent is a positive whole number.',
};

/** Three significant digits, without trailing zeros. */
export function formatNumber(value: number): string {
  const rounded = roundToDigits(value, 3);
  const isPlain = rounded === 0 || (Math.abs(rounded) >= 1e-4 && Math.abs(rounded) < 1e6);
  return isPlain ? String(rounded) : rounded.toExponential();
}

/** `train.ts:41`. */
export function formatSource({ file, line }: SourceLine): string {
  return `${file.replace(/.*[/\\]/, '')}:${line}`;
}

const largestIn = (ranges: readonly OperandRange[]): number =>
  Math.max(0, ...ranges.flatMap(({ min, max }) => [-min, max]).filter(Number.isFinite));

function headline({ phase, op, value, primitive, variable, part }: Cause): string {
  if (phase === 'input') return `the input "${op}" holds ${value}.`;
  if (phase === 'forward') return `${op} gave ${value} in the forward pass.`;
  if (phase === 'backward') return `the gradient of ${op} gave ${value} in the backward pass.`;
  if (primitive === 'variable') return `the variable "${variable}" held ${value} before the step began.`;
  if (part === 'the learning rate') return `${op} gave ${value}.`;
  return `the update of ${variable ? `"${variable}"` : 'a variable'} by ${op} gave ${value}.`;
}

function describeOperands({ phase, primitive, operands }: Cause): string | undefined {
  if (phase === 'input' || primitive === 'variable' || operands.length === 0) return undefined;
  const span = ({ min, max }: OperandRange): string =>
    Object.is(min, max) ? formatNumber(min) : `${formatNumber(min)} to ${formatNumber(max)}`;
  const [only] = operands as [OperandRange];
  if (operands.length === 1) {
    return `Its operand, of shape ${formatShape(only.shape)}, ${only.min < only.max ? 'ranges from' : 'is'} ${span(only)}.`;
  }
  const listed = operands.slice(0, MOST_OPERANDS_LISTED).map((each) => `${span(each)} (${formatShape(each.shape)})`);
  return `Its operands are ${listOf(listed, operands.length)}.`;
}

function describeRows(rows: Cause['rows'], batch: Diagnosis['batch']): string | undefined {
  if (!rows?.length) return undefined;
  const isWhole = rows.length > 1 && Object.values(batch).every(({ shape }) => shape[0] === rows.length);
  if (isWhole) return 'Every row of the batch is affected.';
  if (rows.length === 1) return `Row ${rows[0]} of the batch is affected.`;
  return `Rows ${listOf(rows.slice(0, MOST_ROWS_LISTED).map(String), rows.length)} of the batch are affected.`;
}

function listOf(shown: readonly string[], count: number): string {
  const parts = count > shown.length ? [...shown, `${count - shown.length} more`] : shown;
  return `${parts.slice(0, -1).join(', ')} and ${parts.at(-1)}`;
}

function advise(cause: Cause, batch: Diagnosis['batch']): string | undefined {
  const { phase, op, primitive, operands, direct } = cause;
  if (phase === 'input') return 'Fill in or drop those values in the input pipeline.';
  if (primitive === 'variable') return 'An earlier update, a hook or the initial weights put it there.';
  if (largestIn([...operands, ...direct]) >= HUGE) {
    const isHuge = (element: number): boolean => Math.abs(element) >= HUGE;
    const column = Object.keys(batch).find((name) => {
      const { dtype, data } = batch[name]!;
      return dtype === 'float32' && data.some(isHuge);
    });
    const remedy = 'Lower the learning rate, or clip the gradients.';
    const advice = column ? `The input "${column}" holds huge values, so scale it first. ${remedy}` : remedy;
    return `The run blew up: its numbers grew until they overflowed. ${advice}`;
  }
  if (cause.part === 'the learning rate')
    return 'A schedule must give a finite rate at every step, and its first step is 0.';
  if (phase === 'update') return "Check the learning rate and the optimizer's epsilon.";
  if (op.endsWith('Softmax')) return 'A whole row is -Infinity. Leave at least one position of each row unmasked.';
  if (phase === 'backward') {
    return `${op} has no finite gradient at that point. Add a small epsilon to its operand, even where tf.where() discards the result.`;
  }
  if (cause.part === 'the loss' && primitive === 'log') {
    return 'This loss needs positive predictions. End the model with an activation such as sigmoid, softmax or softplus.';
  }
  return ADVICE[primitive];
}

export function describeCause(step: number, cause: Cause, batch: Diagnosis['batch']): string {
  const { source, layer, part, rows } = cause;
  const lines = [
    `Training diverged at step ${step}: ${headline(cause)}`,
    [source && `at ${formatSource(source)}`, layer && `in the layer "${layer}"`, part && `in ${part}`]
      .filter(Boolean)
      .join(', '),
    [describeOperands(cause), describeRows(rows, batch)].filter(Boolean).join(' '),
    advise(cause, batch),
  ];
  return lines.filter(Boolean).join('\n  ');
}

export function describeSpike(step: number, loss: number, limit: number): string {
  return (
    `Training diverged at step ${step}: the loss jumped to ${formatNumber(loss)}, past the limit of ${formatNumber(limit)}.\n` +
    '  Look for outliers in the batch, lower the learning rate, or clip the gradients.'
  );
}
