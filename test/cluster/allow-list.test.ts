import { afterEach, expect, test, vi } from 'vitest';
import { allowListOf, allowsEveryone, listeningHost } from '../../src/cluster/allow-list.node.js';
import { startServer } from '../../src/cluster/server.node.js';
import { parseTfConfig } from '../../src/cluster/tf-config.js';

const clusterOf = (...worker) =>
  parseTfConfig(JSON.stringify({ cluster: { worker }, task: { type: 'worker', index: 0 } })).cluster;
const cluster = clusterOf('a:1', 'a:2', '[fd00::1]:1');

afterEach(() => vi.unstubAllGlobals());

test('the hosts of TF_CONFIG are allowed, with the ranges and addresses of the setting', () => {
  expect(allowListOf(cluster, '10.8.0.0/16, fd00::/8 192.0.2.7,')).toEqual({
    hosts: ['a', 'fd00::1'],
    ranges: [
      ['10.8.0.0', 16, 'ipv4'],
      ['fd00::', 8, 'ipv6'],
      ['192.0.2.7', 32, 'ipv4'],
    ],
  });
});

test.each(['10.8.0.0/33', '10.8.0.0/', '10.8/16', '*', 'gateway', '::/129'])('the range %j is refused', (range) => {
  expect(() => allowListOf(cluster, range)).toThrow(/HOOKSTEP_CLUSTER_ALLOW must list/);
});

test('the relay is left out only when both families are wholly allowed', () => {
  const settings = ['', '0.0.0.0/0', '::/0', '0.0.0.0/0,::/0'];
  expect(settings.map((setting) => allowsEveryone(allowListOf(cluster, setting)))).toEqual([false, false, false, true]);
});

test('a task listens on loopback only if all the hosts of its job are on loopback', () => {
  const local = clusterOf('localhost:1', '127.0.0.2:1');
  expect(listeningHost(allowListOf(local), 'localhost')).toBe('127.0.0.1');
  expect(listeningHost(allowListOf(local), '127.0.0.2')).toBe('127.0.0.2');
  expect(listeningHost(allowListOf(local, '10.0.0.0/8'), 'localhost')).toBeUndefined();
  expect(listeningHost(allowListOf(clusterOf('localhost:1', 'b:1')), 'localhost')).toBeUndefined();
});

test('a server does not start on a system where its port cannot be restricted', async () => {
  vi.stubGlobal('process', { ...process, platform: 'darwin' });
  await expect(startServer(clusterOf('localhost:1'))).rejects.toThrow(/needs Linux\. It has not been started/);
});
