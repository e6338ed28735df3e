// A private network for one test: a namespace for each host, joined by a bridge in one more. TensorFlow's server listens
// on every interface that it can see, and from in here it sees none of the machine's.
import { execFileSync } from 'node:child_process';
import { onTestFinished } from 'vitest';
import { startTask } from '../../cluster/tasks.js';
import { scratchFolder } from '../../support/folders.js';

const ip = (line) => execFileSync('ip', line.split(' '));

let namespaces = 0;

/** Gives its name. */
export function addNamespace() {
  const name = `hookstep-${process.pid}-${namespaces++}`;
  ip(`netns add ${name}`);
  onTestFinished(() => void ip(`netns delete ${name}`));
  ip(`-n ${name} link set lo up`);
  return name;
}

export const inside = (namespace) => ['ip', 'netns', 'exec', namespace];

/** `tasks` are such as `'worker 1'`. */
export function createJob(tasks, shared = {}) {
  const hub = addNamespace();
  ip(`-n ${hub} link add hub up type bridge`);
  const cluster = {};
  const hosts = new Map();
  for (const [place, task] of tasks.entries()) {
    const [namespace, address, [type]] = [addNamespace(), `10.77.0.${place + 1}`, task.split(' ')];
    ip(`-n ${hub} link add port${place} master hub up type veth peer name eth0 netns ${namespace}`);
    ip(`-n ${namespace} address add ${address}/24 dev eth0`);
    ip(`-n ${namespace} link set eth0 up`);
    hosts.set(task, namespace);
    if (type !== 'evaluator') cluster[type] = [...(cluster[type] ?? []), `${address}:2222`];
  }
  const modelDir = scratchFolder();
  const placeOf = (task) => {
    const [type, index = 0] = task.split(' ');
    return { tfConfig: { cluster, task: { type, index: Number(index) } }, prefix: inside(hosts.get(task)) };
  };
  const start = (task, own = {}) =>
    startTask({ modelDir, ...shared, ...own }, placeOf(task).tfConfig, placeOf(task).prefix);
  return {
    modelDir,
    placeOf,
    start,
    startAll: (own = {}) => tasks.map((task) => start(task, own[task])),
    unplug: (task) => ip(`-n ${hub} link set port${tasks.indexOf(task)} down`),
  };
}
