// The position of a date in its month. Months differ in length, so no periodic column can express it.
import * as tf from '@tensorflow/tfjs';
import { MS_PER_DAY } from '../data/table/dates.js';
import type { MonthPart } from './recipe.js';

/** The days from 1 March 1600, which starts a cycle of leap years, to 1 January 1970. */
const DAYS_BEFORE_1970 = 135_080;
const DAYS_IN = { fourCenturies: 146_097, century: 36_524, fourYears: 1461, year: 365 };

/** Divides whole numbers. The half keeps an engine's rounding error from crossing a whole quotient. */
const quotient = (value: tf.Tensor, divisor: number): tf.Tensor => tf.floor(tf.div(tf.add(value, 0.5), divisor));

/** Counts from 0, in years that start in March, so that a leap day comes last. Every step is exact in float32. */
function dayAndMonthOf(days: tf.Tensor): { dayOfYear: tf.Tensor; month: tf.Tensor } {
  const within = (day: tf.Tensor, length: number, most?: number): tf.Tensor => {
    const count = quotient(day, length);
    return tf.sub(day, tf.mul(most === undefined ? count : tf.minimum(count, most), length));
  };
  const inCycle = within(tf.add(tf.floor(days), DAYS_BEFORE_1970), DAYS_IN.fourCenturies);
  const dayOfYear = within(within(within(inCycle, DAYS_IN.century, 3), DAYS_IN.fourYears), DAYS_IN.year, 3);
  // From March on, every five months have 153 days.
  return { dayOfYear, month: quotient(tf.add(tf.mul(dayOfYear, 5), 2), 153) };
}

function dayOfMonth(days: tf.Tensor): tf.Tensor {
  const { dayOfYear, month } = dayAndMonthOf(days);
  return tf.add(tf.sub(dayOfYear, quotient(tf.add(tf.mul(month, 153), 2), 5)), 1);
}

/** Only a month's last week is counted from its end. */
const LAST_DAYS = 7;

function daysLeft(days: tf.Tensor): tf.Tensor {
  const ahead = dayOfMonth(tf.add(tf.floor(days), LAST_DAYS));
  return tf.sub(LAST_DAYS, tf.mul(ahead, tf.cast(tf.lessEqual(ahead, LAST_DAYS), 'float32')));
}

const dayOnHost = (days: number): number => new Date(Math.floor(days) * MS_PER_DAY).getUTCDate();

interface PartOfMonth {
  readonly onHost: (days: number) => number;
  readonly inGraph: (days: tf.Tensor) => tf.Tensor;
}

/** Each takes days since 1970. `daysLeft` is 0 on a month's last day, and at most 7. Stored models depend on these. */
export const MONTH_PARTS: Readonly<Record<MonthPart, PartOfMonth>> = {
  day: { onHost: dayOnHost, inGraph: dayOfMonth },
  daysLeft: {
    onHost(days) {
      const ahead = dayOnHost(days + LAST_DAYS);
      return ahead <= LAST_DAYS ? LAST_DAYS - ahead : LAST_DAYS;
    },
    inGraph: daysLeft,
  },
};

export const MONTH_PART_NAMES = Object.keys(MONTH_PARTS) as MonthPart[];
