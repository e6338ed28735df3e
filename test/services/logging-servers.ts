// The real MLflow, carbon and TensorBoard on loopback, each with a way to read back what it has stored.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { freePort } from '../sinks/stand-ins.js';
import { installed, startServer } from './programs.js';

/** Debian's own, which has the modules that carbon needs. */
const DEBIAN_PYTHON = '/usr/bin/python3';

async function answerOf(url, body?) {
  const request = body && {
    method: 'POST',
    body: JSON.stringify(body),
    headers: { 'content-type': 'application/json' },
  };
  const response = await fetch(url, request);
  if (!response.ok) throw new Error(`${url} answered ${response.status}: ${await response.text()}`);
  return response;
}

export async function startMlflow(folder, store = 'sqlite:///mlflow.db', flags = []) {
  const port = await freePort();
  const uri = `http://127.0.0.1:${port}`;
  const storage = ['--backend-store-uri', store, '--serve-artifacts', '--artifacts-destination', 'artifacts'];
  const start = () =>
    startServer(
      installed('mlflow', 'bin/mlflow'),
      ['server', ...storage, ...flags, '--host', '127.0.0.1', '--port', `${port}`, '--workers', '1'],
      {
        cwd: folder,
        env: { MLFLOW_DISABLE_TELEMETRY: 'true', DO_NOT_TRACK: 'true', MLFLOW_SERVER_ENABLE_JOB_EXECUTION: 'false' },
        probe: () => answerOf(`${uri}/health`),
      },
    );
  const call = async (route, body?) => (await answerOf(`${uri}/api/2.0/mlflow/${route}`, body)).json();
  let stop = await start();
  return {
    uri,
    call,
    stop: () => stop(),
    async restart() {
      stop = await start();
    },
    async runsOf(experimentName) {
      const { experiment } = await call(`experiments/get-by-name?experiment_name=${experimentName}`);
      return (await call('runs/search', { experiment_ids: [experiment.experiment_id] })).runs ?? [];
    },
    /** `[step, value]` pairs in order of step. */
    async history({ info }, key) {
      const query = new URLSearchParams({ run_id: info.run_id, metric_key: key, max_results: '25000' });
      const { metrics = [] } = await call(`metrics/get-history?${query}`);
      return metrics.map(({ step, value }) => [step, Number(value)]).sort(([a], [b]) => a - b);
    },
    async artifact({ info }, path) {
      const root = info.artifact_uri.replace('mlflow-artifacts:/', '');
      return Buffer.from(
        await (await answerOf(`${uri}/api/2.0/mlflow-artifacts/artifacts/${root}/${path}`)).arrayBuffer(),
      );
    },
  };
}

export async function startCarbon(folder) {
  const port = await freePort();
  const settings = {
    STORAGE_DIR: join(folder, 'data'),
    LINE_RECEIVER_INTERFACE: '127.0.0.1',
    LINE_RECEIVER_PORT: port,
    PICKLE_RECEIVER_PORT: 0,
    CACHE_QUERY_INTERFACE: '127.0.0.1',
    CACHE_QUERY_PORT: 0,
    ENABLE_TAGS: 'False',
    CARBON_METRIC_INTERVAL: 0,
  };
  const lines = Object.entries(settings).map(([key, value]) => `${key} = ${value}\n`);
  writeFileSync(join(folder, 'carbon.conf'), `[cache]\n${lines.join('')}`);
  writeFileSync(join(folder, 'storage-schemas.conf'), '[all]\npattern = .*\nretentions = 1s:1h\n');
  const args = [installed('carbon', 'usr/bin/carbon-cache'), `--config=${folder}/carbon.conf`, '--nodaemon', 'start'];
  const stop = await startServer(DEBIAN_PYTHON, args, {
    cwd: folder,
    env: { PYTHONPATH: installed('carbon', 'usr/lib/python3/dist-packages') },
    probe: () => once(connect(port, '127.0.0.1').end(), 'connect'),
  });
  onTestFinished(stop);
  return {
    port,
    whisperFolder: join(folder, 'data/whisper'),
    /** The values in a series's whisper file, one for each second that has any. */
    values(path) {
      const from = `--from=${Math.floor(Date.now() / 1000) - 900}`;
      const file = join(this.whisperFolder, `${path.replaceAll('.', '/')}.wsp`);
      const output = execFileSync('whisper-fetch', [from, '--json', file], { encoding: 'utf8', stdio: 'pipe' });
      return JSON.parse(output).values.filter((value) => value !== null);
    },
  };
}

export async function startTensorBoard(logDir, reader: 'Python' | 'Rust') {
  const port = await freePort();
  const data = (route, query = {}, body?) =>
    answerOf(`http://127.0.0.1:${port}/data/${route}?${new URLSearchParams(query)}`, body);
  const args = ['--logdir', logDir, '--host', '127.0.0.1', '--port', `${port}`, '--reload_interval', '1'];
  const stop = await startServer(
    installed('tensorboard', 'bin/tensorboard'),
    [...args, `--load_fast=${reader === 'Rust'}`],
    {
      probe: () => data('runs'),
    },
  );
  onTestFinished(stop);
  return {
    data,
    /** `[step, value]` pairs, in the order in which TensorBoard would draw them. */
    async scalars(run, tag) {
      return (await (await data('plugin/scalars/scalars', { run, tag })).json()).map(([, step, value]) => [
        step,
        Number(value),
      ]);
    },
  };
}
