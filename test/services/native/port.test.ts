// Who can reach a task's port. Every process here, and every connection, stays within namespaces that the test made.
import { execFile, execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { loadCheckpoint } from 'hookstep';
import { expect, test, vi } from 'vitest';
import { startNode, startTask } from '../../cluster/tasks.js';
import { scratchFolder } from '../../support/folders.js';
import { AS_ORDINARY_USER, addNamespace, createJob, createNetwork, inside } from './network.js';

const ENDLESS = { maxSteps: 1_000_000, stepMs: 20 };
const allEnd = (tasks) => Promise.all(tasks.map((task) => task.ends()));

const CONNECT = `
  const say = (outcome) => (console.log(outcome), process.exit());
  require('node:net').connect({ ...JSON.parse(process.argv[1]), timeout: 3000 })
    .on('data', () => say('served')).on('error', () => say('refused')).on('timeout', () => say('unanswered'));`;

/** What a connection from behind `prefix` receives. A gRPC server sends its settings to any client that reaches it. */
async function connectFrom([command, ...prefix], options) {
  const { stdout } = await promisify(execFile)(command, [
    ...prefix,
    process.execPath,
    '-e',
    CONNECT,
    JSON.stringify(options),
  ]);
  return stdout.trim();
}

function listeningPorts([command, ...prefix]) {
  const sockets = execFileSync(command, [...prefix, 'ss', '-Hltn'], { encoding: 'utf8' })
    .trim()
    .split('\n');
  return sockets.map((row) => Number(row.split(/\s+/)[3].split(':').at(-1)));
}

test.each([
  ['an ordinary user', AS_ORDINARY_USER],
  ['root', []],
])('as %s, two workers train while a host outside TF_CONFIG cannot connect', async (_user, launcher) => {
  const job = createJob(['worker 0', 'worker 1'], ENDLESS, launcher);
  const [first, second, outsider] = [...job.hosts.values(), job.network.addHost()];
  const tasks = job.startAll();
  await tasks[0].until('step');

  const [privatePort, ...others] = listeningPorts(first.prefix).filter((port) => port !== 2222);
  expect(others).toEqual([]);
  const attempts = {
    peer: [second, first.address, 2222],
    outsider: [outsider, first.address, 2222],
    loopback: [first, '127.0.0.1', 2222],
    'outsider, private port': [outsider, first.address, privatePort],
    'peer, private port': [second, first.address, privatePort],
    'loopback, private port': [first, '127.0.0.1', privatePort],
    'IPv6 loopback, private port': [first, '::1', privatePort],
  };
  const outcomes = Object.entries(attempts).map(async ([name, [{ prefix }, host, port]]) => [
    name,
    await connectFrom(prefix, { host, port }),
  ]);
  expect(Object.fromEntries(await Promise.all(outcomes))).toEqual({
    peer: 'served',
    outsider: 'refused',
    loopback: 'refused',
    'outsider, private port': 'refused',
    'peer, private port': 'refused',
    'loopback, private port': 'unanswered',
    'IPv6 loopback, private port': expect.not.stringMatching('served'),
  });
  await tasks[0].until('warn', ({ message }) => message.includes(`from ${outsider.address}`));

  // Training goes on, and worker 0 does the chief's work.
  const reached = tasks[0].all('step').at(-1).globalStep;
  await tasks[0].until('saved', ({ globalStep }) => globalStep > reached);
  expect(tasks.map((task) => task.all('session')[0].isChief)).toEqual([true, false]);
});

test('a job on loopback trains, and refuses other loopback addresses and other hosts', async () => {
  const network = createNetwork();
  const [host, outsider, modelDir] = [network.addHost(), network.addHost(), scratchFolder()];
  const cluster = { worker: { 0: 'localhost:2222', 4: '127.0.0.2:2222' } };
  const start = (index) =>
    startTask({ modelDir, maxSteps: 20 }, { cluster, task: { type: 'worker', index } }, [
      ...host.prefix,
      ...AS_ORDINARY_USER,
    ]);
  const first = start(0);
  await first.until('info', ({ message }) => message.includes('Waiting for worker 4'));
  const from = (localAddress) => connectFrom(host.prefix, { host: '127.0.0.1', port: 2222, localAddress });
  expect([await from('127.0.0.2'), await from('127.0.0.9')]).toEqual(['served', 'refused']);
  expect(await connectFrom(outsider.prefix, { host: host.address, port: 2222 })).toBe('refused');
  await allEnd([first, start(4)]);
  expect((await loadCheckpoint(modelDir)).globalStep).toBe(20);
});

test('a peer whose source address differs is told so, and HOOKSTEP_CLUSTER_ALLOW admits it', async () => {
  const job = createJob(['chief', 'worker'], { maxSteps: 10 });
  // The worker sends from another address than the one that it is known by, as it would through NAT.
  const { namespace } = job.hosts.get('worker');
  for (const line of ['address add 10.77.0.130/24 dev eth0', 'route add 10.77.0.1 dev eth0 src 10.77.0.130']) {
    execFileSync('ip', ['-n', namespace, ...line.split(' ')]);
  }
  const [chief, worker] = job.startAll();
  await worker.until('info', ({ message }) => /the chief .* refuses this host.*HOOKSTEP_CLUSTER_ALLOW/.test(message));
  await Promise.all([chief.kill(), worker.kill()]);

  const { tfConfig, prefix } = job.launchOptionsOf('chief');
  const allowing = [...prefix, 'env', 'HOOKSTEP_CLUSTER_ALLOW=10.77.0.128/25'];
  await allEnd([startTask({ modelDir: job.modelDir, maxSteps: 10 }, tfConfig, allowing), job.start('worker')]);
});

test('a worker that restarts at a new address is admitted by its name, and its old address is not', async () => {
  // Each process gets a mount namespace in which this file is /etc/hosts, the only source of names.
  const [hostsFile, switchFile] = ['hosts', 'nsswitch.conf'].map((name) => join(scratchFolder(), name));
  writeFileSync(switchFile, 'hosts: files\n');
  const mount = 'mount --bind "$0" /etc/hosts && mount --bind "$1" /etc/nsswitch.conf && shift && exec "$@"';
  const job = createJob(['chief', 'worker', 'ps'], ENDLESS, [
    'unshare',
    '--mount',
    'sh',
    '-c',
    mount,
    hostsFile,
    switchFile,
  ]);
  const [oldHost, newHost] = [job.hosts.get('worker'), job.network.addHost()];
  const name = ({ address }) => writeFileSync(hostsFile, `127.0.0.1 localhost\n${address} trainer.test\n`);
  job.cluster.worker = ['trainer.test:2222'];
  name(oldHost);
  const [, worker] = job.startAll();
  await worker.until('step');
  await worker.kill();

  name(newHost);
  job.hosts.set('worker', newHost);
  await job.start('worker').until('step');
  const server = { host: job.hosts.get('ps').address, port: 2222 };
  await vi.waitFor(async () => expect(await connectFrom(oldHost.prefix, server)).toBe('refused'), 20_000);
});

test('a connection that comes before the port is private is dropped, and the port with it', async () => {
  const prefix = [...inside(addNamespace()), ...AS_ORDINARY_USER];
  const { exited, output } = startNode(['test/services/native/early-connection.ts'], { prefix });
  expect(await exited, output.stderr).toBe(0);
  expect(JSON.parse(output.lines[0])).toEqual({ isPrivate: false, later: 'ECONNREFUSED' });
});

test('a port that is taken is named', async () => {
  const job = createJob(['chief', 'worker']);
  await job.start('worker').until('info', ({ message }) => message.includes('Waiting for the chief'));
  expect((await job.start('worker').ends(1)).message).toMatch(/Cannot serve at 10.77.0.2:2222.*EADDRINUSE/);
});
