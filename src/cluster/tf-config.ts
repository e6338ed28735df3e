// TF_CONFIG: which processes make up a job, and which of them this one is. The rules are those of Estimator's RunConfig,
// except that workers need no chief, as in Keras's multi-worker training.
import * as v from 'valibot';
import { tfConfigText } from '#platform/cluster/environment';
import { InvalidArgumentError, messageOf } from '../runtime/errors.js';
import { is } from '../runtime/options.js';
import { describeValue, listNames } from '../runtime/wording.js';
import { isAddress } from './address.js';

const ROLES = ['chief', 'worker', 'ps', 'evaluator'] as const;

export type Role = (typeof ROLES)[number];

export interface Task {
  readonly role: Role;
  readonly index: number;
  /** `host:port`. An evaluator needs none. */
  readonly address: string | undefined;
}

export interface Cluster {
  /** This process. It is the same object as in the lists. */
  readonly self: Task;
  /** The chief, and then the workers. If no chief is listed, the first worker does its work. */
  readonly trainers: readonly Task[];
  readonly servers: readonly Task[];
  readonly listsEvaluator: boolean;
}

interface TfConfig {
  /** Absent for a process that runs alone. */
  readonly cluster: Cluster | undefined;
  readonly modelDir: string | undefined;
}

const must = (expected: string) => (issue: { input: unknown }) =>
  issue.input === undefined
    ? `is missing. It must be ${expected}`
    : `must be ${expected}, but is ${describeValue(issue.input)}`;

const anObject = v.custom<Record<string, unknown>>(is.object.accepts, must('an object'));

const anAddress = v.custom<string>(isAddress, must('"host:port"'));

/** A job's addresses by task index, from a list or from an object such as `{ "0": "host:port" }`. */
const aJob = v.pipe(
  v.custom<object>(is.either(is.object, is.listOf(is.anything)).accepts, must('a list of addresses')),
  v.transform((job) => ({ ...job })),
  v.record(v.pipe(v.string(), v.regex(/^(0|[1-9]\d{0,8})$/, 'has a key that is not a task index')), anAddress),
);

const SCHEMA = v.pipe(
  anObject,
  v.object({
    cluster: v.optional(v.pipe(anObject, v.record(v.string(), aJob)), {}),
    task: v.optional(
      v.pipe(
        anObject,
        v.object({
          type: v.optional(v.string(must('a string'))),
          index: v.optional(
            v.custom<number | string>(
              (value) => typeof value !== 'object' && /^\d+$/.test(String(value)),
              must('a whole number, 0 or more'),
            ),
          ),
        }),
      ),
      {},
    ),
    model_dir: v.optional(v.pipe(v.string(must('a path')), v.nonEmpty(must('a path')))),
    service: v.optional(anObject),
  }),
);

type Parsed = v.InferOutput<typeof SCHEMA>;

function refuse(field: string | null, problem: string): never {
  throw new InvalidArgumentError(`TF_CONFIG${field ? `: "${field}"` : ''} ${problem}.`);
}

function clusterOf({ cluster: jobs, task: { type, index: given } }: Parsed): Cluster | undefined {
  const index = Number(given ?? 0);
  if (Object.keys(jobs).length === 0) {
    if ((type ?? 'worker') !== 'worker') refuse('task.type', `is "${type}", which needs a "cluster"`);
    if (index !== 0) refuse('task.index', `is ${index}, which needs a "cluster"`);
    return undefined;
  }
  // "master" is the chief's old name.
  const chiefJob = jobs.master ? 'master' : 'chief';
  if (jobs.master && jobs.chief) refuse('cluster.master', 'cannot go with "cluster.chief". Keep the chief');
  const tasksOf = (each: Role): Task[] =>
    Object.entries(jobs[each === 'chief' ? chiefJob : each] ?? {}).map(([key, address]) => ({
      role: each,
      index: Number(key),
      address,
    }));
  const [chiefs, workers, servers] = [tasksOf('chief'), tasksOf('worker'), tasksOf('ps')];
  if (chiefs.length > 1) refuse(`cluster.${chiefJob}`, `must list one address, but lists ${chiefs.length}`);
  if (chiefs.length === 0 && workers[0]?.index !== 0) refuse('cluster', 'needs a "chief", or a worker 0 to act as one');
  // With parameter servers nothing would notice that workers see different lists, and so train on the same batches.
  if (servers.length > 0 && workers.some((worker, position) => worker.index !== position)) {
    refuse('cluster.worker', 'skips an index. It must list every worker, so that the input can be divided among them');
  }
  if (type === undefined) refuse('task.type', `is missing. It must be one of ${listNames(ROLES)}`);
  if (given === undefined) refuse('task.index', 'is missing. The first task of each type is 0');
  const role = type === 'master' ? 'chief' : ROLES.find((each) => each === type);
  if (!role) refuse('task.type', `must be one of ${listNames(ROLES)}, but is "${type}"`);

  const trainers = [...chiefs, ...workers];
  const tasks = [...trainers, ...servers];
  const repeated = tasks.find((task) => tasks.find(({ address }) => address === task.address) !== task);
  if (repeated) {
    refuse(`cluster.${repeated.role}`, `gives ${repeated.address} to a second task. Each needs an address of its own`);
  }
  const listsEvaluator = tasksOf('evaluator').length > 0;

  if (role === 'evaluator') {
    if (jobs.master) refuse('task.type', 'is "evaluator", which needs a "chief" in place of the "master"');
    if (index > 0) refuse('task.index', `is ${index}, but a job has only one evaluator, 0`);
    return { self: { role, index, address: undefined }, trainers, servers, listsEvaluator };
  }
  const indices = Object.keys(jobs[type] ?? {});
  if (indices.length === 0)
    refuse('task.type', `is "${type}", but the cluster has only ${listNames(Object.keys(jobs))}`);
  const self = tasks.find((task) => task.role === role && task.index === index);
  return self
    ? { self, trainers, servers, listsEvaluator }
    : refuse('task.index', `is ${index}, but "cluster.${type}" has only the tasks ${listNames(indices)}`);
}

/** Whether this process does the chief's work. Without a chief in the cluster, worker 0 does. */
export function isChief({ self, trainers }: Cluster): boolean {
  return self === trainers[0];
}

export function parseTfConfig(text: string): TfConfig {
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch (error) {
    refuse(null, `is not JSON (${messageOf(error)}). Unset it to run alone`);
  }
  const parsed = v.safeParse(SCHEMA, json);
  if (!parsed.success) refuse(v.getDotPath(parsed.issues[0]), parsed.issues[0].message);
  return { cluster: clusterOf(parsed.output), modelDir: parsed.output.model_dir };
}

export function readTfConfig(): TfConfig {
  return parseTfConfig(tfConfigText() ?? '{}');
}

/** `worker 1 (10.0.0.3:2222)`. */
export function describeTask({ role, index, address }: Task): string {
  const name = role === 'chief' || role === 'evaluator' ? `the ${role}` : `${role} ${index}`;
  return address ? `${name} (${address})` : name;
}

/** TensorFlow's name for the task. */
export function taskName({ role, index }: Task): string {
  return `/job:${role}/replica:0/task:${index}`;
}
