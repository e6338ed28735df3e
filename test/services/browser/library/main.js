// Keeps every export, so that tree shaking hides nothing from the bundler.
import * as tf from '@tensorflow/tfjs';
import * as hookstep from 'hookstep';
import * as keras from 'hookstep/keras';
import * as jobs from './jobs.js';

Object.assign(globalThis, { tf, hookstep, keras, jobs });
