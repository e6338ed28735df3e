// Finds libtensorflow and binds the part of its C API that the engine and clusters use.
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import {
  AbortedError,
  EngineError,
  messageOf,
  ResourceExhaustedError,
  UnavailableError,
} from '../../runtime/errors.js';
import { idOutside } from '../errors.js';
import { type Koffi, loadKoffi } from '../koffi.node.js';

export type Pointer = bigint;

const PATH_VARIABLE = 'HOOKSTEP_LIBTENSORFLOW';
const FILE_NAME = process.platform === 'darwin' ? 'libtensorflow.dylib' : 'libtensorflow.so';

const INSTALL_COMMAND = 'micromamba create -n hookstep -c conda-forge "libtensorflow=2.19.1=cpu*" nodejs';

// Every handle is an opaque pointer, and every list is passed as the memory of a typed array.
const PROTOTYPES = {
  version: 'const char *TF_Version()',
  newStatus: 'void *TF_NewStatus()',
  getCode: 'int TF_GetCode(void *)',
  message: 'const char *TF_Message(void *)',
  newBuffer: 'void *TF_NewBufferFromString(void *, size_t)',
  newEmptyBuffer: 'void *TF_NewBuffer()',
  deleteBuffer: 'void TF_DeleteBuffer(void *)',
  allocateTensor: 'void *TF_AllocateTensor(int, void *, int, size_t)',
  tensorData: 'void *TF_TensorData(void *)',
  tensorByteSize: 'size_t TF_TensorByteSize(void *)',
  deleteTensor: 'void TF_DeleteTensor(void *)',
  newGraph: 'void *TF_NewGraph()',
  deleteGraph: 'void TF_DeleteGraph(void *)',
  newImportOptions: 'void *TF_NewImportGraphDefOptions()',
  deleteImportOptions: 'void TF_DeleteImportGraphDefOptions(void *)',
  importGraphDef: 'void TF_GraphImportGraphDef(void *, void *, void *, void *)',
  operationByName: 'void *TF_GraphOperationByName(void *, const char *)',
  newSessionOptions: 'void *TF_NewSessionOptions()',
  deleteSessionOptions: 'void TF_DeleteSessionOptions(void *)',
  setTarget: 'void TF_SetTarget(void *, const char *)',
  setConfig: 'void TF_SetConfig(void *, void *, size_t, void *)',
  newSession: 'void *TF_NewSession(void *, void *, void *)',
  closeSession: 'void TF_CloseSession(void *, void *)',
  deleteSession: 'void TF_DeleteSession(void *, void *)',
  sessionRun:
    'void TF_SessionRun(void *, void *, void *, void *, int, void *, void *, int, void *, int, void *, void *)',
  listDevices: 'void *TF_SessionListDevices(void *, void *)',
  deviceCount: 'int TF_DeviceListCount(void *)',
  deviceName: 'const char *TF_DeviceListName(void *, int, void *)',
  deleteDeviceList: 'void TF_DeleteDeviceList(void *)',
  newServer: 'void *TF_NewServer(void *, size_t, void *)',
  startServer: 'void TF_ServerStart(void *, void *)',
  serverTarget: 'const char *TF_ServerTarget(void *)',
  // This function is the C library's, and is found through libtensorflow's handle.
  copy: 'void *memcpy(void *, void *, size_t)',
} as const;

interface Returned {
  version: string;
  message: string;
  deviceName: string;
  serverTarget: string;
  getCode: number;
  deviceCount: number;
  tensorByteSize: number;
}

type Functions = {
  readonly [Name in keyof typeof PROTOTYPES]: (
    ...args: unknown[]
  ) => Name extends keyof Returned ? Returned[Name] : Pointer;
};

export interface Library extends Functions {
  readonly path: string;
  /** Passes `call` a TF_Status, and throws if the status then holds an error. */
  checked<Result>(call: (status: Pointer) => Result): Result;
  /** Passes `call` a TF_Status, and ignores any error. */
  unchecked(call: (status: Pointer) => unknown): void;
}

/** The codes of TF_Code that callers tell apart. */
const CODES = { cancelled: 1, deadlineExceeded: 4, resourceExhausted: 8, aborted: 10, unavailable: 14 };

function errorFor(code: number, details: string): Error {
  const badId = /indices\[[\d,]*\] = \[?(-?\d+)\]? (?:is not in \[0, |does not index into shape \[)(\d+)/.exec(details);
  if (badId) return idOutside(Number(badId[1]), Number(badId[2]));
  // The lines after the first trace the failure through TensorFlow's own graph.
  const [message] = details.split('\n');
  const options = { cause: details };
  if (code === CODES.resourceExhausted)
    return new ResourceExhaustedError(`TensorFlow ran out of memory: ${message}`, options);
  if ([CODES.unavailable, CODES.deadlineExceeded, CODES.cancelled].includes(code)) {
    return new UnavailableError(`A peer does not answer: ${message}`, options);
  }
  // A parameter server that has been started again has none of its variables.
  const isLostState =
    code === CODES.aborted ||
    /Could not find variable|Resource .* does not exist|Container .* does not exist/.test(details);
  return isLostState
    ? new AbortedError(`A peer has been restarted: ${message}`, options)
    : new EngineError(`TensorFlow failed: ${message}`, options);
}

/** Falls back to the bare file name, which leaves the search to the system's loader. */
function findLibrary(): string {
  const { [PATH_VARIABLE]: chosen, CONDA_PREFIX: prefix } = process.env;
  if (chosen) return chosen;
  const inEnvironment = prefix && join(prefix, 'lib', FILE_NAME);
  return inEnvironment && existsSync(inEnvironment) ? inEnvironment : FILE_NAME;
}

function loadFailure(path: string, cause: unknown): EngineError {
  const reason = messageOf(cause);
  if (/(CXXABI|GLIBCXX)_[\d.]+' not found/.test(reason)) {
    const beside = join(dirname(path), 'libstdc++.so.6');
    const newer = existsSync(beside) ? beside : '<the libstdc++.so.6 that it was built with>';
    return new EngineError(
      `${path} needs a newer libstdc++ than the one that this Node.js has loaded. ` +
        `Start Node with LD_PRELOAD=${newer}, or use conda-forge's nodejs from the same environment.`,
      { cause },
    );
  }
  const where = process.env[PATH_VARIABLE]
    ? `${PATH_VARIABLE} is "${path}", which cannot be loaded as libtensorflow (${reason}). Set it to the path of ${FILE_NAME}, or unset it.`
    : `The native engine needs libtensorflow, and ${path} cannot be loaded (${reason}). If you have it, set ${PATH_VARIABLE} to its path.`;
  return new EngineError(`${where} To install it, run this and activate the environment: ${INSTALL_COMMAND}`, {
    cause,
  });
}

function requireKoffi(): Koffi {
  try {
    return loadKoffi();
  } catch (cause) {
    throw new EngineError('The native engine needs the optional package "koffi". Run: npm install koffi', { cause });
  }
}

async function bind(): Promise<Library> {
  const koffi = requireKoffi();
  // TensorFlow's log is verbose, and its failures reach the caller as errors anyway.
  process.env.TF_CPP_MIN_LOG_LEVEL ??= '3';
  // By default TensorFlow uses oneDNN's products and convolutions only with AVX-512. They are faster with AVX2 as well.
  process.env.TF_ENABLE_ONEDNN_OPTS ??= '1';
  const path = findLibrary();
  let functions: Functions;
  try {
    // The library must stay loaded, because unloading it while its threads run would crash. These functions refer to
    // it, and `loaded` keeps them alive.
    const handle = koffi.load(path);
    const bound = Object.entries(PROTOTYPES).map(([name, prototype]) => [name, handle.func(prototype)]);
    functions = Object.fromEntries(bound) as Functions;
  } catch (cause) {
    throw loadFailure(path, cause);
  }
  // Calls are synchronous, so one status serves them all.
  const status = functions.newStatus();
  return {
    ...functions,
    path,
    unchecked: (call) => void call(status),
    checked(call) {
      const result = call(status);
      const code = functions.getCode(status);
      if (code !== 0) throw errorFor(code, functions.message(status));
      return result;
    },
  };
}

let loaded: Library | undefined;

export async function loadLibrary(): Promise<Library> {
  loaded ??= await bind();
  return loaded;
}
