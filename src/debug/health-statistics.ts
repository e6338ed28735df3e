// Adds to a training step the reductions that describe each layer and variable, so that only scalars leave the engine.
import type { Tensor } from '@tensorflow/tfjs';
import { type Graph, type Node, prune } from '../graph/graph.js';
import { squaredNorm, toGradient } from '../optimizers/gradient.js';
import { Term } from '../optimizers/term.js';
import { sizeOf } from '../runtime/value.js';
import { currentTrace } from '../trace/current-trace.js';
import { literalOf } from '../trace/lowerings/emitter.js';
import type { OptimizerStep } from '../trace/trace.js';

export type LayerStatistics<Scalar = number> = {
  readonly mean: Scalar;
  /** The standard deviation. */
  readonly spread: Scalar;
  /** The share of units, along the last axis, that are 0 throughout the batch. */
  readonly deadShare: Scalar;
  /** How many values each unit has in the batch. */
  readonly samples: Scalar;
  /** For a tanh or a sigmoid: the share of values on the flat ends of the curve. */
  readonly saturatedShare: Scalar | undefined;
};

export type VariableStatistics<Scalar = number> = {
  readonly gradientNorm: Scalar;
  readonly updateNorm: Scalar;
  readonly weightNorm: Scalar;
  /** 0 in a step that only accumulates gradients. */
  readonly isUpdated: Scalar | undefined;
};

export type Statistics<Scalar = number> = {
  readonly loss: Scalar | undefined;
  readonly layers: Readonly<Record<string, LayerStatistics<Scalar>>>;
  readonly variables: Readonly<Record<string, VariableStatistics<Scalar>>>;
};

/** What is known of the model without running it. */
export interface Anatomy {
  /** The layers that end in a relu, whose units can die. */
  readonly rectifiers: ReadonlySet<string>;
  /** The layers that feed a layer with weights. A last layer saturates whenever the model is confident. */
  readonly hidden: ReadonlySet<string>;
  /** The variables that are judged. A bias beside a kernel is not, as its gradient may rightly be 0. */
  readonly main: ReadonlySet<string>;
  /** The variables that an optimizer was to train, but that no loss depends on. */
  readonly unreached: readonly string[];
}

/** Beyond this, the slope of tanh is under 2% of its largest. */
const SATURATED = 0.99;

const unwrapped = (node: Node): Node => (node.op === 'reshape' ? unwrapped(node.inputs[0]!) : node);
const ownerOf = (variable: string): string => variable.replace(/\/[^/]*$/, '');

function isRectifier(output: Node): boolean {
  const { op, inputs } = unwrapped(output);
  // relu6 is a relu with a ceiling.
  if (op === 'min') return inputs.some(isRectifier);
  return op === 'max' && inputs.some((operand) => literalOf(operand) === 0);
}

const isActivation = (node: Node): boolean => node.op === 'tanh' || node.op === 'sigmoid' || isRectifier(node);

/**
 * The node by which each layer's units are judged. That is its output, unless all that reads the output is an
 * activation outside any layer, as in `tf.relu(dense.apply(x))`.
 */
function activationsOf(outputs: readonly Node[], losses: readonly Node[]): Node[] {
  const forward = prune(losses);
  const ofLayers = new Set(outputs.map(unwrapped));
  return outputs.map((output) => {
    const [reader, ...others] = forward.filter(({ inputs }) => inputs.includes(output));
    return reader && others.length === 0 && isActivation(reader) && !ofLayers.has(reader) ? reader : output;
  });
}

function measureLayer(graph: Graph, node: Node, activation: Node): LayerStatistics<Term> {
  const [output, activated] = [new Term(graph, node), new Term(graph, activation)];
  const meanOf = (term: Term): Term => term.sum().over(sizeOf(term.node.shape));
  const sizeOfEach = (term: Term): Term => term.of(graph.add('abs', [term.node]));
  const mean = meanOf(output);
  const axes = [...node.shape.keys()].slice(0, -1);
  const peaks = output.of(graph.add('reduce', [sizeOfEach(activated).node], { kind: 'max', axes }));
  const { op } = unwrapped(activation);
  const centred = op === 'tanh' ? activated : op === 'sigmoid' ? activated.times(2).minus(1) : undefined;
  return {
    mean,
    spread: meanOf(output.minus(mean).square()).sqrt(),
    deadShare: meanOf(peaks.equals(0).choose(1, 0)),
    samples: output.of(sizeOf(node.shape.slice(0, -1))),
    saturatedShare: centred && meanOf(sizeOfEach(centred).isAbove(SATURATED).choose(1, 0)),
  };
}

function measureVariable(graph: Graph, name: string, optimizer: OptimizerStep): VariableStatistics<Term> {
  const gradient = optimizer.gradients.get(name)!;
  const weight = new Term(graph, graph.variable(name, gradient));
  const { op, inputs } = optimizer.assignments.find(({ attrs }) => attrs.name === name)!;
  const after = weight.of(inputs.at(-1)!);
  let squares: Term;
  if (op === 'assignRows') {
    // Each occurrence of an id carries the same new row, which must count once.
    const ones = graph.add('broadcast', [graph.scalar(1)], { shape: after.node.shape });
    const occurrences = weight.of(graph.add('sumDuplicates', [inputs[0]!, ones]));
    const before = weight.of(graph.add('gather', [weight.node, inputs[0]!]));
    squares = after.minus(before).square().over(occurrences);
  } else {
    squares = after.minus(weight).square();
  }
  return {
    gradientNorm: squaredNorm(toGradient(graph, gradient)).sqrt(),
    updateNorm: squares.sum().sqrt(),
    weightNorm: weight.square().sum().sqrt(),
    isUpdated: optimizer.gate && weight.of(optimizer.gate).choose(1, 0),
  };
}

/** An extension for `graph.extend`. */
export function measureHealth(): { statistics: Statistics<Tensor>; anatomy: Anatomy } {
  const trace = currentTrace('HealthHook');
  const { graph, optimizerSteps } = trace;
  const asTensors = <Terms extends Record<string, Term | undefined>>(terms: Terms) =>
    Object.fromEntries(Object.entries(terms).map(([key, term]) => [key, term && trace.tensorOf(term.node)])) as never;

  const variables: Record<string, VariableStatistics<Tensor>> = {};
  const ranks = new Map<string, number>();
  for (const optimizer of optimizerSteps) {
    for (const { attrs, shape } of optimizer.assignments) {
      if (!optimizer.gradients.has(attrs.name)) continue;
      variables[attrs.name] ??= asTensors(measureVariable(graph, attrs.name, optimizer));
      ranks.set(attrs.name, shape.length);
    }
  }
  const withKernel = new Set([...ranks].flatMap(([name, rank]) => (rank > 1 ? ownerOf(name) : [])));
  const owners = new Set([...ranks.keys()].map(ownerOf));

  const outputs = [...trace.layerOutputs()].filter(([, { dtype, shape }]) => dtype === 'float32' && shape.length > 1);
  const upstream = new Set(prune(outputs.flatMap(([name, node]) => (owners.has(name) ? unwrapped(node).inputs : []))));
  const activations = activationsOf(
    outputs.map(([, node]) => node),
    optimizerSteps.map(({ loss }) => loss),
  );
  // A layer that only reshapes another's output, as `flatten` does, has no units of its own to judge.
  const units = activations.map(unwrapped);
  const namesWhere = (holds: (node: Node) => boolean) =>
    new Set(
      outputs.flatMap(([name], index) => (units.indexOf(units[index]!) === index && holds(units[index]!) ? name : [])),
    );
  return {
    statistics: {
      loss: optimizerSteps[0] && trace.tensorOf(optimizerSteps[0].loss),
      layers: Object.fromEntries(
        outputs.map(([name, node], index) => [name, asTensors(measureLayer(graph, node, activations[index]!))]),
      ),
      variables,
    },
    anatomy: {
      rectifiers: namesWhere(isRectifier),
      hidden: namesWhere((node) => upstream.has(node)),
      main: new Set([...ranks].flatMap(([name, rank]) => (rank > 1 || !withKernel.has(ownerOf(name)) ? name : []))),
      unreached: optimizerSteps.flatMap(({ variables: wanted }) => wanted.filter((name) => !ranks.has(name))),
    },
  };
}
