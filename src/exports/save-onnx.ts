import { files } from '#platform/checkpoint/files';
import { replaceFile } from '../checkpoint/leftovers.js';
import { InvalidArgumentError } from '../runtime/errors.js';
import { checkArgument, is } from '../runtime/options.js';
import { readExport } from './export-folder.js';
import type { OnnxSignature } from './onnx/model.js';

/**
 * Converts an export to an ONNX file with a free batch axis, and returns the file's inputs and outputs.
 * `exportPath` is anything that `loadPredictor` takes.
 * The inputs are named after the features and keep their layout, and feature columns are part of the graph.
 * If ONNX cannot express a part of the model, this throws an `InvalidArgumentError` that names it, and writes nothing.
 *
 * @example
 * await saveOnnx('runs/iris/export/best', 'iris.onnx');
 */
export async function saveOnnx(exportPath: string, file: string): Promise<OnnxSignature> {
  checkArgument('saveOnnx: the path of the export', exportPath, is.nonEmptyString);
  checkArgument('saveOnnx: the file', file, is.nonEmptyString);
  if ((await files.kindOf(file)) === 'folder' || /\.safetensors$/i.test(file)) {
    throw new InvalidArgumentError(
      `${file} cannot be the ONNX file. Name the export first, and then a file such as model.onnx.`,
    );
  }
  const contents = await readExport(exportPath);
  // Loaded on demand, along with the protobuf library's reflection.
  const { toOnnx } = await import('./onnx/model.js');
  const { bytes, signature } = toOnnx(contents);
  await replaceFile(file, bytes);
  return signature;
}
