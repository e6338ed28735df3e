// A private network for one test: a namespace for each host, joined by a bridge in one more. Nothing in it can reach
// the machine's own interfaces.
import { execFileSync } from 'node:child_process';
import { onTestFinished } from 'vitest';
import { startTask } from '../../cluster/tasks.js';
import { scratchFolder } from '../../support/folders.js';

const ip = (line) => execFileSync('ip', line.split(' '));

let namespaces = 0;

/** Creates a network namespace, and returns its name. */
export function addNamespace() {
  const name = `hookstep-${process.pid}-${namespaces++}`;
  ip(`netns add ${name}`);
  onTestFinished(() => void ip(`netns delete ${name}`));
  ip(`-n ${name} link set lo up`);
  return name;
}

export const inside = (namespace) => ['ip', 'netns', 'exec', namespace];

/** Runs a command as the user `nobody`. It may open any file, so that the checkout can be anywhere, and has no other privilege. */
export const AS_ORDINARY_USER =
  'setpriv --reuid=65534 --regid=65534 --clear-groups --inh-caps=+dac_override --ambient-caps=+dac_override'.split(' ');

/** A bridge. `addHost` plugs in a new namespace with the next address: 10.77.0.1, 10.77.0.2 and so on. */
export function createNetwork() {
  const hub = addNamespace();
  ip(`-n ${hub} link add hub up type bridge`);
  let count = 0;
  return {
    addHost() {
      const [namespace, port, address] = [addNamespace(), `port${count}`, `10.77.0.${++count}`];
      ip(`-n ${hub} link add ${port} master hub up type veth peer name eth0 netns ${namespace}`);
      ip(`-n ${namespace} address add ${address}/24 dev eth0`);
      ip(`-n ${namespace} link set eth0 up`);
      return { namespace, address, prefix: inside(namespace), unplug: () => ip(`-n ${hub} link set ${port} down`) };
    },
  };
}

/** `tasks` are such as `'worker 1'`. `launcher` goes before the command of each. */
export function createJob(tasks, shared = {}, launcher = []) {
  const network = createNetwork();
  const hosts = new Map(tasks.map((task) => [task, network.addHost()]));
  const cluster = {};
  for (const [task, { address }] of hosts) {
    const [type] = task.split(' ');
    if (type !== 'evaluator') cluster[type] = [...(cluster[type] ?? []), `${address}:2222`];
  }
  const modelDir = scratchFolder();
  const launchOptionsOf = (task) => {
    const [type, index = 0] = task.split(' ');
    const prefix = [...hosts.get(task).prefix, ...launcher];
    return { tfConfig: { cluster, task: { type, index: Number(index) } }, prefix };
  };
  const start = (task, own = {}) =>
    startTask({ modelDir, ...shared, ...own }, launchOptionsOf(task).tfConfig, launchOptionsOf(task).prefix);
  return {
    modelDir,
    network,
    hosts,
    cluster,
    launchOptionsOf,
    start,
    startAll: (own = {}) => tasks.map((task) => start(task, own[task])),
    unplug: (task) => hosts.get(task).unplug(),
  };
}
