// `hookstep onnx`: converts the best export of a run, or any export, to an ONNX file.
import { saveOnnx } from '../index.js';
import { exportIn } from './best-export.js';
import { aligned, print } from './output.js';

export async function onnx(dir: string, file: string): Promise<void> {
  const { inputs, outputs } = await saveOnnx(exportIn(dir), file);
  const listed = (ports: typeof inputs): string =>
    aligned(ports.map(({ name, dtype, shape }) => [name, `${dtype}[${shape.join(', ')}]`]));
  print(`Wrote ${file}.\n\nInputs:\n${listed(inputs)}\n\nOutputs:\n${listed(outputs)}`);
  if (inputs.some(({ dtype }) => dtype === 'string')) {
    print('\nSpell each category exactly as the model has it. ONNX treats any other spelling as unseen.');
  }
}
