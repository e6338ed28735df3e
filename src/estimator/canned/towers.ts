// A tower turns features into logits, and has an optimizer of its own. A canned model adds up one or two of them.
import * as tf from '@tensorflow/tfjs';
import { type FeatureColumn, isFeatureColumn } from '../../columns/column.js';
import { denseInOrder, inOrder, joinColumns, sumColumns } from '../../columns/layers.js';
import type { Scope } from '../../columns/scope.js';
import type { TracedFeatures } from '../../columns/traced-features.js';
import { type Combiner, isCombiner } from '../../columns/wrappers.js';
import { isOptimizer, type Optimizer } from '../../optimizers/optimizer.js';
import { adagrad, ftrl } from '../../optimizers/rules.js';
import { InvalidArgumentError } from '../../runtime/errors.js';
import { is, type Rules } from '../../runtime/options.js';

export interface Tower {
  /** The prefix of its variables' names. */
  readonly name: string;
  readonly optimizer: Optimizer;
  logits(features: TracedFeatures, scope: Scope, shape: { units: number; training: boolean }): tf.Tensor2D;
}

/** The options of a linear model. */
export interface LinearOptions {
  readonly featureColumns: readonly FeatureColumn[];
  /** The optimizer of the linear model. The default is FTRL at 0.2. */
  readonly optimizer?: Optimizer | undefined;
  /** How the weights of several ids in one cell combine. The default is `'sum'`. */
  readonly sparseCombiner?: Combiner | undefined;
}

const LINEAR_RULES: Rules<LinearOptions> = {
  featureColumns: is.required(is.nonEmptyListOf(isFeatureColumn)),
  optimizer: isOptimizer,
  sparseCombiner: isCombiner,
};

function linearTower(owner: string, options: LinearOptions): Tower {
  const { optimizer = ftrl({ learningRate: 0.2 }), sparseCombiner } = options;
  const columns = inOrder(`${owner}: the linear columns`, options.featureColumns);
  return {
    name: 'linear',
    optimizer,
    logits: (features, scope, { units }) =>
      sumColumns(features, columns, scope.inner('linear_model'), { units, sparseCombiner }),
  };
}

const { relu, relu6, leakyRelu, elu, selu, sigmoid, softplus, tanh } = tf;
const ACTIVATIONS = { relu, relu6, leakyRelu, elu, selu, sigmoid, softplus, tanh };

/** The options of a network. */
export interface DnnOptions {
  /** Dense columns only. Wrap a categorical column in `indicator` or `embedding`. */
  readonly featureColumns: readonly FeatureColumn[];
  /** The width of each hidden layer. */
  readonly hiddenUnits: readonly number[];
  /** The optimizer of the network. The default is Adagrad at 0.05. */
  readonly optimizer?: Optimizer | undefined;
  /** The activation of each hidden layer. The default is `'relu'`. */
  readonly activationFn?: keyof typeof ACTIVATIONS | ((x: tf.Tensor) => tf.Tensor) | undefined;
  /** The share of each hidden layer's outputs that training drops. */
  readonly dropout?: number | undefined;
  /** Adds batch normalization after each hidden layer. */
  readonly batchNorm?: boolean | undefined;
}

const DNN_RULES: Rules<DnnOptions> = {
  featureColumns: is.required(is.nonEmptyListOf(isFeatureColumn)),
  hiddenUnits: is.required(is.listOf(is.positiveInteger)),
  optimizer: isOptimizer,
  activationFn: is.either(is.oneOf(...Object.keys(ACTIVATIONS)), is.function),
  dropout: is.fractionBelowOne,
  batchNorm: is.boolean,
};

/** A dense layer, initialized as in Glorot and Bengio 2010. */
function dense(inputs: tf.Tensor, units: number, scope: Scope): tf.Tensor2D {
  const width = inputs.shape[1]!;
  const limit = Math.sqrt(6 / (width + units));
  const kernel = scope.variable('kernel', () => tf.randomUniform([width, units], -limit, limit));
  const bias: tf.Tensor = scope.variable('bias', () => tf.zeros([units]));
  return tf.add(tf.matMul(inputs, kernel), bias);
}

function batchNormalize(inputs: tf.Tensor, scope: Scope, training: boolean): tf.Tensor {
  const layer = tf.layers.batchNormalization({ name: scope.name });
  const outputs = layer.apply(inputs, { training }) as tf.Tensor;
  scope.trainable.push(...layer.trainableWeights.map((weight) => weight.read() as tf.Variable));
  return outputs;
}

function dnnTower(owner: string, options: DnnOptions): Tower {
  const {
    hiddenUnits,
    optimizer = adagrad({ learningRate: 0.05 }),
    activationFn = 'relu',
    dropout,
    batchNorm,
  } = options;
  const columns = denseInOrder(`${owner}: the network's columns`, options.featureColumns);
  const activate = typeof activationFn === 'string' ? ACTIVATIONS[activationFn] : activationFn;
  return {
    name: 'dnn',
    optimizer,
    logits(features, scope, { units, training }) {
      let net: tf.Tensor = joinColumns(features, columns, scope.inner('input_from_feature_columns/input_layer'));
      for (const [depth, width] of hiddenUnits.entries()) {
        const layer = scope.inner(`hiddenlayer_${depth}`);
        net = activate(dense(net, width, layer));
        if (dropout && training) net = tf.dropout(net, dropout);
        if (batchNorm) net = batchNormalize(net, layer.inner(`batchnorm_${depth}`), training);
      }
      return dense(net, units, scope.inner('logits'));
    },
  };
}

/** The options of a wide and deep model. Either the linear part or the network may have no columns. */
export interface CombinedOptions {
  readonly linearFeatureColumns?: readonly FeatureColumn[] | undefined;
  readonly linearOptimizer?: LinearOptions['optimizer'];
  readonly linearSparseCombiner?: LinearOptions['sparseCombiner'];
  readonly dnnFeatureColumns?: readonly FeatureColumn[] | undefined;
  readonly dnnHiddenUnits?: readonly number[] | undefined;
  readonly dnnOptimizer?: DnnOptions['optimizer'];
  readonly dnnActivationFn?: DnnOptions['activationFn'];
  readonly dnnDropout?: DnnOptions['dropout'];
  readonly batchNorm?: DnnOptions['batchNorm'];
}

const COMBINED_RULES: Rules<CombinedOptions> = {
  linearFeatureColumns: is.listOf(isFeatureColumn),
  linearOptimizer: isOptimizer,
  linearSparseCombiner: isCombiner,
  dnnFeatureColumns: is.listOf(isFeatureColumn),
  dnnHiddenUnits: is.listOf(is.positiveInteger),
  dnnOptimizer: isOptimizer,
  dnnActivationFn: DNN_RULES.activationFn,
  dnnDropout: DNN_RULES.dropout,
  batchNorm: is.boolean,
};

/** Wide and deep (Cheng et al. 2016). */
function combinedTowers(owner: string, options: CombinedOptions): Tower[] {
  const { linearFeatureColumns = [], dnnFeatureColumns = [], dnnHiddenUnits, batchNorm } = options;
  const towers: Tower[] = [];
  if (dnnFeatureColumns.length > 0) {
    if (!dnnHiddenUnits) throw new InvalidArgumentError(`${owner} needs "dnnHiddenUnits" for its "dnnFeatureColumns".`);
    const network = {
      featureColumns: dnnFeatureColumns,
      hiddenUnits: dnnHiddenUnits,
      optimizer: options.dnnOptimizer,
      activationFn: options.dnnActivationFn,
      dropout: options.dnnDropout,
      batchNorm,
    };
    towers.push(dnnTower(owner, network));
  }
  if (linearFeatureColumns.length > 0) {
    const { linearOptimizer: optimizer, linearSparseCombiner: sparseCombiner } = options;
    towers.push(linearTower(owner, { featureColumns: linearFeatureColumns, optimizer, sparseCombiner }));
  }
  if (towers.length > 0) return towers;
  throw new InvalidArgumentError(`${owner} needs "linearFeatureColumns", "dnnFeatureColumns" or both.`);
}

/** A kind of model: its options, and the towers that they describe. */
export interface Architecture<Options> {
  readonly rules: Rules<Options>;
  towers(owner: string, options: Options): Tower[];
}

export const LINEAR: Architecture<LinearOptions> = {
  rules: LINEAR_RULES,
  towers: (...given) => [linearTower(...given)],
};
export const DNN: Architecture<DnnOptions> = { rules: DNN_RULES, towers: (...given) => [dnnTower(...given)] };
export const COMBINED: Architecture<CombinedOptions> = { rules: COMBINED_RULES, towers: combinedTowers };
