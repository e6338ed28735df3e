// An all-reduce blocks the main thread, and TensorFlow does not notice when a peer that it waits for has died. So another
// thread polls the peers' ports, and closes the session once one is closed, which fails the call that is under way.
import { Worker } from 'node:worker_threads';
import { koffiPath } from '../engines/koffi.node.js';
import { loadLibrary } from '../engines/native/library.node.js';
import type { NativeEngine } from '../engines/native/native-engine.node.js';

// The source is text, so that it needs no file of its own when the package is bundled. A port that merely fails to
// answer may be a passing network fault, and is left to the timeout.
const SOURCE = `
  const { connect } = require('node:net');
  const { setTimeout: sleep } = require('node:timers/promises');
  const { koffi, library, session, peers } = require('node:worker_threads').workerData;
  const tensorflow = require(koffi).load(library);
  const status = tensorflow.func('void *TF_NewStatus()')();
  const closeSession = tensorflow.func('void TF_CloseSession(void *, void *)');

  const isShut = (peer) => new Promise((resolve) => {
    const socket = connect(peer, () => socket.destroy());
    socket.on('error', ({ code }) => resolve(code === 'ECONNREFUSED')).on('close', () => resolve(false));
  });
  async function watch(peer) {
    for (let refusals = 0; refusals < 2; refusals = (await isShut(peer)) ? refusals + 1 : 0) await sleep(500);
  }
  Promise.race(peers.map(watch)).then(() => closeSession(session, status));
`;

/** Runs `body`, during which the engine's session must not be replaced. */
export async function whileWatching<Result>(
  engine: NativeEngine,
  peers: readonly { readonly host: string; readonly port: number }[],
  body: () => Promise<Result>,
): Promise<Result> {
  const workerData = { koffi: koffiPath(), library: (await loadLibrary()).path, session: engine.session(), peers };
  const watchdog = new Worker(SOURCE, { eval: true, execArgv: [], workerData });
  try {
    return await body();
  } finally {
    await watchdog.terminate();
  }
}
