// Computes the identity of a call from its traced model and its inputs.
import type { Signature } from '../data/batch.js';
import { messageOf } from '../runtime/errors.js';
import { log } from '../runtime/logger.js';
import { filterValues, mapValues, ownValue } from '../runtime/records.js';
import type { TrainableModel, TrainingCall } from './call.js';
import type { Identity } from './identity.js';
import type { Facts, KnownData } from './known-data.js';

type Describable = Pick<TrainableModel, 'graph' | 'describe' | 'facts' | 'labels' | 'evaluations' | 'ownIdentity'>;

/** Whether the two differ at most in their lengths. */
function areAlike(a: Signature, b: Signature): boolean {
  const outline = (signature: Signature): string =>
    String(
      Object.entries(signature)
        .map(([path, { dtype, shape }]) => [path, dtype, shape.length])
        .sort(),
    );
  return outline(a) === outline(b);
}

/** A description holds for one set of shapes, so the model is traced at the stored ones if it takes them. */
function describeAtStoredShapes(model: Describable, stored: Signature | undefined, isFit: boolean) {
  const own = model.graph.firstSignature;
  // The columns of `fit` are those of its model, but their types may have been guessed.
  if (stored && (isFit || areAlike(stored, own))) {
    try {
      return { signature: stored, ...model.describe(stored) };
    } catch (error) {
      log.debug(`The model no longer takes the shapes in the checkpoint: ${messageOf(error)}`);
    }
  }
  return { signature: own, ...model.describe(own) };
}

/** `stored` supplies the shapes to trace at, and the facts that cannot be known now. */
export function identityOf(
  { frontEnd, seed }: TrainingCall,
  model: Describable,
  data: KnownData,
  stored: Identity | undefined,
): Identity {
  if (model.ownIdentity) return model.ownIdentity.now;
  const {
    signature,
    model: description,
    settings,
  } = describeAtStoredShapes(model, stored?.computation?.signature, frontEnd === 'fit');
  const known = mapValues(model.facts.model, (value, name) => value ?? ownValue(stored?.model, name));
  const { stages, functions } = data.input.outline;
  return {
    computation: {
      description: description as NonNullable<Identity['computation']>['description'],
      signature: mapValues(signature, ({ shape, dtype }) => ({ shape: [...shape], dtype })),
      labels: model.labels ?? {},
    },
    model: {
      'the front end': frontEnd === 'fit' ? 'fit' : 'an Estimator',
      ...(filterValues(known, (value) => value !== undefined) as Facts),
    },
    data: data.asTraining(),
    evaluations: mapValues(model.evaluations, (each) => each?.asEvaluation() ?? { facts: {} }),
    settings: {
      ...mapValues(settings, (value) => String(value)),
      seed: String(seed),
      "the input's pipeline": stages,
      'a function of the input': functions,
      ...model.facts.settings,
    },
  };
}
