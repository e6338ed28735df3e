// Weights that real PyTorch saved load with names and permutations alone, and predict the same.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import * as tf from '@tensorflow/tfjs';
import { loadWeights, predict } from 'hookstep/keras';
import { test } from 'vitest';
import { expectClose } from '../keras/support.js';
import { scratchFolder } from '../support/folders.js';
import { projectRoot } from '../support/processes.js';
import { installed } from './programs.js';

const L = tf.layers;

const MODELS = {
  images: () => [
    L.conv2d({ name: 'conv', filters: 4, kernelSize: [3, 2], inputShape: [6, 5, 3] }),
    L.batchNormalization({ name: 'norm', epsilon: 1e-5 }),
    L.reLU(),
    L.depthwiseConv2d({ name: 'depthwise', kernelSize: 3, padding: 'same' }),
    L.conv2dTranspose({ name: 'up', filters: 6, kernelSize: 2, strides: 2 }),
    L.globalAveragePooling2d({}),
    L.dense({ name: 'square', units: 6 }),
  ],
  tokens: () => [
    L.embedding({ name: 'embed', inputDim: 10, outputDim: 4, inputLength: 4 }),
    L.layerNormalization({ name: 'layernorm', epsilon: 1e-5 }),
    L.conv1d({ name: 'temporal', filters: 5, kernelSize: 2 }),
    L.lstm({ name: 'lstm', units: 3, recurrentActivation: 'sigmoid' }),
  ],
};

const NAMES = { bias: 'bias', beta: 'bias', moving_mean: 'running_mean', moving_variance: 'running_var' };
const LSTM_NAMES = { kernel: 'weight_ih_l0', recurrent_kernel: 'weight_hh_l0', bias: 'bias_ih_l0' };
const PERMUTATIONS = {
  conv: [2, 3, 1, 0],
  depthwise: [2, 3, 0, 1],
  up: [2, 3, 1, 0],
  temporal: [2, 1, 0],
  square: [1, 0],
  lstm: [1, 0],
};

function rename(ours) {
  const [layer, weight] = ours.split('/');
  const name = `${layer}.${layer === 'lstm' ? LSTM_NAMES[weight] : (NAMES[weight] ?? 'weight')}`;
  return weight.endsWith('kernel') ? { name, permutation: PERMUTATIONS[layer] } : name;
}

test('convolutional and recurrent models agree with PyTorch in float32, float16 and bfloat16', async () => {
  const folder = scratchFolder();
  const script = join(projectRoot, 'test/services/save-torch-models.py');
  const saved = JSON.parse(
    execFileSync(installed('torch-safetensors', 'bin/python'), [script, folder], { encoding: 'utf8' }),
  );
  for (const [name, layers] of Object.entries(MODELS)) {
    const model = tf.sequential({ layers: layers() });
    for (const dtype of ['float32', 'float16', 'bfloat16']) {
      await loadWeights(model, join(folder, `${name}-${dtype}.safetensors`), { rename });
      expectClose([...(await predict(model, saved[name].input)).dataSync()], saved[name][dtype].flat(), 1e-5);
    }
  }
});
