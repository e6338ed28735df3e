// The numbers of the fields in TensorFlow's protocol buffers that hookstep writes or reads. Each table is one message.

// From config.proto and rewriter_config.proto.
export const CONFIG = {
  intraOpThreads: 2,
  deviceFilters: 4,
  interOpThreads: 5,
  gpuOptions: 6,
  allowSoftPlacement: 7,
  graphOptions: 10,
  operationTimeoutInMs: 11,
  experimental: 16,
};
export const EXPERIMENTAL = { collectiveGroupLeader: 1, executorType: 3 };
export const GPU_OPTIONS = { allowGrowth: 4 };
export const GRAPH_OPTIONS = { rewriteOptions: 10 };
export const REWRITER_CONFIG = { disableMetaOptimizer: 19 };
export const RUN_OPTIONS = { traceLevel: 1, interOpThreadPool: 3 };
export const RUN_METADATA = { stepStats: 1 };

// From step_stats.proto.
export const STEP_STATS = { devices: 1 };
export const DEVICE_STATS = { nodes: 2 };
export const NODE_STATS = { name: 1, startMicros: 2, durationMicros: 5 };

// From graph.proto and the files that it imports.
export const GRAPH = { node: 1, versions: 4 };
export const VERSIONS = { producer: 1 };
export const NODE = { name: 1, op: 2, input: 3, device: 4, attr: 5 };
export const ATTR = { list: 1, string: 2, integer: 3, float: 4, bool: 5, type: 6, shape: 7, tensor: 8 };
export const ATTR_LIST = { integer: 3 };
export const TENSOR = { dtype: 1, shape: 2, content: 4 };
export const SHAPE = { dimension: 2 };
export const DIMENSION = { size: 1 };

// From tensorflow_server.proto and cluster.proto.
export const SERVER = { cluster: 1, jobName: 2, taskIndex: 3, defaultSessionConfig: 4, protocol: 5, port: 6 };
export const CLUSTER = { job: 1 };
export const JOB = { name: 1, tasks: 2 };

/** An entry of any map field. */
export const MAP_ENTRY = { key: 1, value: 2 };
