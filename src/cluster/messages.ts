// A cluster as TensorFlow's protocol buffers describe it.
import { CLUSTER, CONFIG, EXPERIMENTAL, JOB, MAP_ENTRY, SERVER } from '../engines/native/fields.js';
import type { Message } from '../engines/native/protobuf.js';
import { type Cluster, type Task, taskName } from './tf-config.js';

/** A day is long enough never to matter, and small enough for the field. */
const LONGEST_TIMEOUT_SECS = 86_400;

/** The part of a ConfigProto that a server and its sessions must agree on. */
function collectives({ trainers, servers }: Cluster): Message {
  if (servers.length > 0) return {};
  return { [CONFIG.experimental]: { [EXPERIMENTAL.collectiveGroupLeader]: taskName(trainers[0]!) } };
}

/** A ConfigProto for a session that needs no task but its own and `others`, and that never waits forever. */
export function sessionConfig(cluster: Cluster, others: readonly Task[], timeoutSecs: number): Message {
  return {
    [CONFIG.deviceFilters]: [cluster.self, ...others].map(taskName),
    [CONFIG.operationTimeoutInMs]: Math.ceil(Math.min(timeoutSecs, LONGEST_TIMEOUT_SECS) * 1000),
    ...collectives(cluster),
  };
}

/** A ServerDef for this task. It listens on `port`, while its peers use the address in the cluster. */
export function serverDef(cluster: Cluster, port: number): Message {
  const tasks = [...cluster.trainers, ...cluster.servers];
  const jobs = [...new Set(tasks.map(({ role }) => role))].map((job) => ({
    [JOB.name]: job,
    [JOB.tasks]: tasks
      .filter(({ role }) => role === job)
      .map(({ index, address }) => ({ [MAP_ENTRY.key]: index, [MAP_ENTRY.value]: address })),
  }));
  return {
    [SERVER.cluster]: { [CLUSTER.job]: jobs },
    [SERVER.jobName]: cluster.self.role,
    [SERVER.taskIndex]: cluster.self.index,
    [SERVER.defaultSessionConfig]: collectives(cluster),
    [SERVER.protocol]: 'grpc',
    [SERVER.port]: port,
  };
}
