// The heads of classifiers: one logit for two classes, and one for each class when there are more.
import * as tf from '@tensorflow/tfjs';
import { lookUp, type VocabularyLookup } from '../../exports/predictions.js';
import { auc } from '../../metrics/auc.js';
import { accuracy, mean, precision, recall } from '../../metrics/means.js';
import type { Metric } from '../../metrics/metric.js';
import { DataError, InvalidArgumentError } from '../../runtime/errors.js';
import { is, type Rules, rule } from '../../runtime/options.js';
import { describeValue, listNames } from '../../runtime/wording.js';
import { encodeLabels, type Head, type Scored } from './head.js';

/** The options that all classifiers share. */
export interface ClassificationOptions<Classes extends number = number> {
  /** The number of classes. The default is the length of `labelVocabulary`, or else 2. */
  readonly nClasses?: Classes | undefined;
  /** The name of each class. Without it, labels are the numbers from 0. */
  readonly labelVocabulary?: Names<Classes> | undefined;
}

/** The key `0` makes TypeScript infer an inline list as a tuple, whose length is known. */
type Names<Count extends number> = readonly string[] & { readonly 0?: string; readonly length: Count };

export const CLASSIFICATION_RULES: Rules<ClassificationOptions> = {
  nClasses: rule('a whole number, 2 or more', (value) => is.positiveInteger.accepts(value) && value !== 1),
  labelVocabulary: rule('a list of two or more different strings', (value) => {
    const names = value as string[];
    return is.listOf(is.string).accepts(names) && names.length >= 2 && new Set(names).size === names.length;
  }),
};

/** What a classifier predicts for one example. */
export interface ClassPrediction {
  /** The id of the most likely class. */
  classId: number;
  /** That class's entry in `labelVocabulary`, or else its id as text. */
  className: string;
  /** One probability for each class. */
  probabilities: number[];
  /** One logit for each class, or a single logit when there are two classes. */
  logits: number[];
}

/** A batch of {@link ClassPrediction}s, inside the graph. */
export type ClassTensors = {
  readonly classId: tf.Tensor1D;
  readonly className: VocabularyLookup<tf.Tensor1D>;
  readonly probabilities: tf.Tensor2D;
  readonly logits: tf.Tensor2D;
};

/**
 * The names of a classifier's built-in metrics. If the number of classes is not known at compile time, two are assumed.
 */
export type ClassificationMetric<Classes extends number = 2> =
  'accuracy' | ([Classes & 2] extends [never] ? never : BinaryMetric);

type BinaryMetric =
  'accuracy_baseline' | 'auc' | 'auc_precision_recall' | 'precision' | 'recall' | 'label/mean' | 'prediction/mean';

function labelReader(owner: string, count: number, vocabulary: readonly string[] | undefined) {
  const ids = vocabulary && new Map(vocabulary.map((name, id) => [name, id]));
  return (label: number | string): number => {
    const id = ids ? ids.get(String(label)) : label;
    // With two classes, a label may also be the probability of the second.
    if (typeof id === 'number' && id >= 0 && id <= count - 1 && (count === 2 || Number.isInteger(id))) return id;
    const remedy = vocabulary
      ? `its "labelVocabulary" is ${listNames(vocabulary)}.`
      : `its classes are the numbers 0 to ${count - 1}. Set "nClasses", or name the classes in "labelVocabulary".`;
    throw new DataError(`${owner} got the label ${describeValue(label)}, but ${remedy}`);
  };
}

function binaryMetrics(
  { logits, labels, weights }: Scored,
  { classId }: ClassTensors,
): Record<ClassificationMetric, Metric> {
  const positive = tf.sigmoid(logits);
  const classes = tf.round(labels);
  const labelMean = mean(labels, { weights });
  return {
    accuracy: accuracy(classes, classId, { weights }),
    accuracy_baseline: { ...labelMean, result: (totals) => 0.5 + Math.abs(labelMean.result(totals) - 0.5) },
    auc: auc(classes, positive, { weights }),
    auc_precision_recall: auc(classes, positive, { weights, curve: 'PR', summationMethod: 'careful_interpolation' }),
    precision: precision(classes, classId, { weights }),
    recall: recall(classes, classId, { weights }),
    'label/mean': labelMean,
    'prediction/mean': mean(positive, { weights }),
  };
}

export function classificationHead(
  owner: string,
  options: ClassificationOptions,
): Head<ClassTensors, ClassificationMetric> {
  const { labelVocabulary, nClasses = labelVocabulary?.length ?? 2 } = options;
  const names = labelVocabulary ?? Array.from({ length: nClasses }, (_, id) => String(id));
  if (names.length !== nClasses) {
    throw new InvalidArgumentError(
      `${owner}: "nClasses" is ${nClasses}, but "labelVocabulary" has ${names.length} names.`,
    );
  }
  const readLabel = labelReader(owner, nClasses, labelVocabulary);
  const readLabels = (labels: unknown): tf.Tensor2D => encodeLabels(owner, labels, 1, readLabel);
  const predictions = (logits: tf.Tensor2D, probabilities: tf.Tensor2D, classId: tf.Tensor1D): ClassTensors => ({
    classId,
    className: lookUp(names, classId),
    probabilities,
    logits,
  });

  if (nClasses === 2) {
    return {
      units: 1,
      readLabels,
      predict(logits) {
        const probabilities = tf.sigmoid(tf.concat([tf.neg(logits), logits], 1));
        const isSecond = tf.reshape<tf.Rank.R1>(tf.greater(logits, 0), [-1]);
        return predictions(logits, probabilities, tf.cast(isSecond, 'int32'));
      },
      // The usual form, with a maximum and an absolute value, has the wrong gradient at 0, where a linear model starts.
      losses: (logits, labels) => tf.sub(tf.softplus(logits), tf.mul(logits, labels)),
      metrics: binaryMetrics,
    };
  }
  return {
    units: nClasses,
    readLabels,
    predict: (logits) => predictions(logits, tf.softmax(logits), tf.argMax(logits, 1)),
    losses(logits, labels) {
      const isLabel = tf.cast(tf.equal(labels, tf.range(0, nClasses)), 'float32');
      return tf.neg(tf.sum<tf.Tensor2D>(tf.mul(isLabel, tf.logSoftmax(logits)), 1, true));
    },
    metrics: ({ labels, weights }, { classId }) => ({ accuracy: accuracy(labels, classId, { weights }) }),
  };
}
