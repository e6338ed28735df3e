// Trains in the page, with checkpoints in the browser's storage. Run `npm run build`, then `npx vite examples/browser`.
import * as tf from '@tensorflow/tfjs';
import { CheckpointFolder, defineHook, loadCheckpoint } from 'hookstep';
import { fit, predict } from 'hookstep/keras';
import { LossCurveHook, PauseHook, STEPS_PER_POINT } from './hooks.js';
import { createModel, EXAMPLES, examples } from './spirals.js';
import { byId, drawAxes, drawCurve, drawExamples, drawRegions, formatStep, mapPixels } from './view.js';

const MODEL_DIR = 'runs/spirals';
const BATCH_SIZE = 64;
const EPOCHS = 50;
const LAST_STEP = (EPOCHS * EXAMPLES) / BATCH_SIZE;

const inputs = tf.tensor(examples.map(({ x, y }) => [x, y]));
const labels = tf.tensor(examples.map(({ label }) => label));
const [toggle, startOver] = [byId<HTMLButtonElement>('toggle'), byId<HTMLButtonElement>('start-over')];

/** Says what is going on, and what the two buttons do meanwhile. A button with nothing to do is disabled. */
function showState(status: string, actions: { pause?(): void; resume?(): void; startOver?(): void } = {}): void {
  byId('status').textContent = status;
  toggle.textContent = actions.resume ? 'Resume' : 'Pause';
  toggle.onclick = actions.resume ?? actions.pause ?? null;
  startOver.onclick = actions.startOver ?? null;
  for (const button of [toggle, startOver]) button.disabled = !button.onclick;
}

function showLosses(losses: readonly number[]): void {
  byId('step').textContent = formatStep(losses.length * STEPS_PER_POINT);
  byId('loss').textContent = losses.at(-1)?.toFixed(4) ?? '–';
  drawCurve(losses, LAST_STEP / STEPS_PER_POINT);
}

async function showSaved(): Promise<number> {
  const checkpoint = await loadCheckpoint(MODEL_DIR);
  byId('saved').textContent = formatStep(checkpoint.globalStep);
  byId('digest').textContent = checkpoint.weightsSha256();
  return checkpoint.globalStep;
}

async function showPredictions(model: tf.LayersModel): Promise<void> {
  const probabilities = (await predict(model, mapPixels, { batchSize: 1600 })) as tf.Tensor;
  drawRegions(await probabilities.data());
  probabilities.dispose();
}

async function train(): Promise<void> {
  const model = createModel();
  const [losses, pauser] = [new LossCurveHook(), new PauseHook()];
  let isAbandoned = false;
  const abandon = (): void => {
    isAbandoned = true;
    pauser.pause();
  };
  const display = defineHook({
    every: { steps: STEPS_PER_POINT },
    afterCreateSession({ globalStep }) {
      const status = globalStep > 0 ? `Training, resumed from step ${formatStep(globalStep)}` : 'Training';
      showState(status, { pause: () => pauser.pause(), startOver: abandon });
    },
    betweenRuns: () => showLosses(losses.curve.points),
    afterCheckpoint: showSaved,
  });

  // With a modelDir this one call starts a run, resumes it, or finds it finished.
  const { stopReason } = await fit(model, inputs, labels, {
    modelDir: MODEL_DIR,
    epochs: EPOCHS,
    batchSize: BATCH_SIZE,
    verbose: 0,
    hooks: [losses, pauser, display],
    callbacks: [{ onEpochEnd: () => showPredictions(model) }],
  });

  showLosses(losses.curve.points);
  await showPredictions(model);
  model.dispose();
  if (isAbandoned) return trainAfresh();
  byId('step').textContent = formatStep(await showSaved());
  if (stopReason.kind === 'signal') showState('Paused', { resume: start(train), startOver: start(trainAfresh) });
  else showState('Finished', { startOver: start(trainAfresh) });
}

async function trainAfresh(): Promise<void> {
  // The lock is refused while another tab trains, whose checkpoints would be deleted under it.
  const lock = await new CheckpointFolder(MODEL_DIR).lock();
  indexedDB.deleteDatabase('hookstep');
  await lock.release();
  return train();
}

function start(task: () => Promise<void>): () => void {
  return () => {
    showState('Starting');
    task().catch((error: Error) => showState(error.message, { resume: start(train), startOver: start(trainAfresh) }));
  };
}

drawAxes(LAST_STEP);
drawExamples();
start(train)();
