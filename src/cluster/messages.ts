// A cluster as TensorFlow's protocol buffers describe it, by field number (tensorflow_server.proto and config.proto).
import type { Message } from '../engines/native/protobuf.js';
import { type Cluster, type Task, taskName } from './tf-config.js';

/** As good as for ever, and it fits the field. */
const LONGEST_TIMEOUT_SECS = 86_400;

/** The part of a ConfigProto that a server and its sessions must agree on. */
function collectives({ trainers, servers }: Cluster): Message {
  // experimental.collective_group_leader
  return servers.length === 0 ? { 16: { 1: taskName(trainers[0]!) } } : {};
}

/** A ConfigProto for a session that needs no task but its own and `others`, and that never waits for ever. */
export function sessionConfig(cluster: Cluster, others: readonly Task[], timeoutSecs: number): Message {
  return {
    4: [cluster.self, ...others].map(taskName), // device_filters
    11: Math.ceil(Math.min(timeoutSecs, LONGEST_TIMEOUT_SECS) * 1000), // operation_timeout_in_ms
    ...collectives(cluster),
  };
}

export function serverDef(cluster: Cluster): Message {
  const tasks = [...cluster.trainers, ...cluster.servers];
  const jobs = [...new Set(tasks.map(({ role }) => role))].map((job) => ({
    1: job, // name
    2: tasks.filter(({ role }) => role === job).map(({ index, address }) => ({ 1: index, 2: address })), // tasks
  }));
  return {
    1: { 1: jobs }, // cluster.job
    2: cluster.self.role, // job_name
    3: cluster.self.index, // task_index
    4: collectives(cluster), // default_session_config
    5: 'grpc', // protocol
  };
}
