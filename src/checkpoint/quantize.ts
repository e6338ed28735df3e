import { checkArgument, checkOptions, is } from '../runtime/options.js';
import { Checkpoint, isCheckpoint } from './checkpoint.js';
import { checkFinite } from './finite.js';
import { packAsFloat16, packAsInt8 } from './packed-value.js';

/** The options of {@link quantize}. */
export interface QuantizeOptions {
  /** `'int8'` has a scale for each output channel, and leaves biases and other vectors as they are. */
  readonly dtype: 'int8' | 'float16';
}

/**
 * Rounds the model's weights to int8 or float16, which take a quarter or a half of the space on disk. The result can be
 * evaluated, exported and used for a warm start. It cannot be resumed, as it has neither the optimizer's nor the hooks'
 * state.
 */
export async function quantize(checkpoint: Checkpoint, options: QuantizeOptions): Promise<Checkpoint> {
  checkArgument('quantize: the checkpoint', checkpoint, isCheckpoint);
  checkOptions('quantize', options, { dtype: is.required(is.oneOf('int8', 'float16')) });
  const weights = checkpoint.forInference();
  await checkFinite(weights);
  const pack = options.dtype === 'int8' ? packAsInt8 : packAsFloat16;
  const variables = [...weights.variables.values()].map((variable) =>
    variable.dtype === 'float32' ? { ...variable, value: pack(variable.value) } : variable,
  );
  // These serve only to resume, and may be as large as the weights.
  const { hooks: _hooks, input: _input, ...state } = weights.state;
  return new Checkpoint({ globalStep: weights.globalStep, variables, state });
}
