import { InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, rule } from '../runtime/options.js';
import { Optimizer, OptimizerPart } from './optimizer.js';

/**
 * Combines one optimizer with parts, in the order in which they act: clipping and accumulation before it, and averaging
 * after it.
 *
 * @example
 * const optimizer = optimizers.chain(optimizers.clipByGlobalNorm(1), optimizers.adam(), optimizers.averageWeights());
 */
export function chain(...links: readonly (Optimizer | OptimizerPart)[]): Optimizer {
  const isLink = rule('an optimizer or a part', (link) => link instanceof Optimizer || link instanceof OptimizerPart);
  for (const link of links) checkArgument('optimizers.chain: each argument', link, isLink);
  const [optimizer, ...more] = links.filter((link) => link instanceof Optimizer);
  if (!optimizer || more.length > 0) {
    throw new InvalidArgumentError('optimizers.chain takes exactly one optimizer, such as adam(), among its parts.');
  }
  const parts = links.flatMap((link, index) => {
    if (link instanceof Optimizer) return link.parts;
    if (link.side === (index < links.indexOf(optimizer) ? 'before' : 'after')) return link;
    throw new InvalidArgumentError(`optimizers.chain: ${link.name} belongs ${link.side} the optimizer.`);
  });
  const repeated = parts.find(({ name }, index) => parts.findIndex((part) => part.name === name) < index);
  if (repeated) throw new InvalidArgumentError(`optimizers.chain has ${repeated.name} twice. Keep one.`);
  return new Optimizer(optimizer.rule, parts);
}
