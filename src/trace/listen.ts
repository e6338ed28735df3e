// Diverts TF.js into a recording for as long as a function runs, and puts everything back afterwards.
import * as tf from '@tensorflow/tfjs';
import { type TensorData, Value } from '../runtime/value.js';
import { withRecording } from './active.js';
import { errorAt, rawFrames } from './call-site.js';
import { divert } from './divert.js';
import { withCorrectedGradients } from './gradients/corrections.js';
import { onCpu, Patches, runningOps, tfjsEngine } from './internals.js';
import { divertLayers } from './layers/divert-layers.js';
import { multinomial } from './random-ops.js';
import type { Recording } from './recording.js';
import { divertTape } from './sites.js';
import { isGraphDType } from './tensors.js';

let isListening = false;

/** Runs `body` with all that it asks of TF.js going to `recording`. */
export function listen<Result>(recording: Recording, body: () => Result): Result {
  let result!: Result;
  const run = (): void => {
    recording.stackDepth = rawFrames().length;
    result = body();
  };
  const record = () => withRecording(recording, () => onCpu(recording.tape, () => tf.tidy(run)));
  // A trace may start inside another. The diversions serve whichever is active, so one set is enough.
  if (isListening) record();
  else whileDiverted(record);
  return result;
}

function whileDiverted(body: () => void): void {
  isListening = true;
  try {
    Patches.during((patches) => {
      divertEngine(patches);
      divertVariables(patches);
      divertLayers(patches);
      refuseTfjsOptimizers(patches);
      withCorrectedGradients(() =>
        Patches.during((last) => {
          divertTape(last);
          body();
        }),
      );
    });
  } finally {
    isListening = false;
  }
}

function divertEngine(patches: Patches): void {
  const engine = tfjsEngine();
  divert(patches, engine, 'runKernel', ({ recording }, name, operands, attrs) =>
    name === 'Multinomial' ? multinomial(operands.logits!, attrs!) : recording.runKernel(name, operands, attrs),
  );
  divert(patches, engine, 'makeTensor', ({ recording, original }, values, shape, dtype = 'float32') => {
    if (!isGraphDType(dtype)) return original(values, shape, dtype);
    const refusal = recording.draws.takeRefusal();
    // Dropout always asks for uniform numbers in [0, 1). Other callers' ranges never reach the engine.
    if (runningOps().slice(-2).join() === 'dropout,randomUniform') return recording.uniform(shape);
    return recording.constant(new Value([...shape], dtype, (values as TensorData).slice()), { refusal });
  });
  divert(patches, engine, 'gradients', ({ recording, original }, y, xs, ...rest) => {
    const result = original(y, xs, ...rest);
    for (const [index, gradient] of result.grads.entries()) {
      if (gradient) recording.summarize(gradient, { op: 'Gradient', operands: [result.value, xs[index]!] });
    }
    return result;
  });
  divert(patches, Math, 'random', ({ recording }) => recording.draws.next());
}

function refuseTfjsOptimizers(patches: Patches): void {
  const refuse = (): never => {
    throw errorAt(
      'A tf.train optimizer keeps its state in JavaScript, where a compiled step cannot change it. Use one of ' +
        "hookstep's, such as optimizers.adam().minimize(loss).",
    );
  };
  divert(patches, tf.Optimizer.prototype, 'minimize', refuse);
  for (const [{ prototype }] of Object.values(tf.serialization.SerializationMap.getMap().classNameMap)) {
    if (prototype instanceof tf.Optimizer) divert(patches, prototype, 'applyGradients', refuse);
  }
}

function divertVariables(patches: Patches): void {
  const engine = tfjsEngine();
  divert(patches, engine, 'makeVariable', ({ recording }, initial, trainable = true, name, dtype) =>
    recording.variables.make(dtype && dtype !== initial.dtype ? initial.cast(dtype) : initial, trainable, name),
  );
  divert(patches, engine, 'disposeVariable', () => {
    throw errorAt('A model function cannot dispose a layer or a variable: every later step needs it.');
  });
  const { prototype } = tf.Variable;
  divert(patches, prototype, 'assign', ({ recording, self }, value) => recording.variables.assign(self, value));
  divert(patches, prototype, 'dataSync', ({ recording, self }) => recording.traced(self).dataSync());
  divert(patches, prototype, 'data', ({ recording, self }) => recording.traced(self).data());
  divert(patches, prototype, 'array', ({ recording, self }) => recording.traced(self).array());
}
