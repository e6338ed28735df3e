// A job whose model function throws at step 3, beside a hook that holds an open file and a timer.
import { type FileHandle, open } from 'node:fs/promises';
import * as tf from '@tensorflow/tfjs';
import { defineGraph, MonitoredSession, optimizers, placeholder, variable } from 'hookstep';

const failure = new Error('This model takes one row at a time.');
const graph = defineGraph({ x: placeholder([null]) }, ({ x }) => {
  if (x.shape[0] === 3) throw failure;
  return optimizers.sgd({ learningRate: 0.1 }).minimize(x.mul(variable('w', () => tf.scalar(1))).sum());
});

const heard: string[] = [];
const hear = (who: string, error: unknown) => heard.push(`${who}: ${error === failure ? 'the failure' : error}`);

class Holder {
  #file: FileHandle | undefined;
  #timer: NodeJS.Timeout | undefined;

  async begin() {
    this.#file = await open(process.argv[2], 'w');
    this.#timer = setInterval(() => {}, 1000);
  }

  async close(error: unknown) {
    clearInterval(this.#timer);
    await this.#file.writeFile('closed');
    await this.#file.close();
    hear('holder', error);
  }
}

const other = {
  afterRun: ({ globalStep }) => heard.push(`step ${globalStep}`),
  end: () => heard.push('end'),
  close: (error: unknown) => hear('other', error),
};

const input = [{ x: [1] }, { x: [2] }, { x: [1, 2, 3] }];
await MonitoredSession.use({ graph, input, hooks: [new Holder(), other] }, async (session) => {
  while (!session.shouldStop()) await session.run(graph.outputs);
}).catch((error) => hear('caller', error));
console.log(JSON.stringify(heard));
