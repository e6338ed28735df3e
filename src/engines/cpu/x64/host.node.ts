// Runs machine code in Node.js through koffi, or reports why this machine cannot.
import { InvalidArgumentError, messageOf, ResourceExhaustedError } from '../../../runtime/errors.js';
import { type Koffi, koffiPath, loadKoffi } from '../../koffi.node.js';
import type { LoadedCode, MachineCodeHost, TargetChoice } from '../machine-code.js';
import { TARGETS, type TargetName } from '../target.js';
import { assembleEntries, SYSTEM_V, WINDOWS } from './entry.js';
import { type Processor, widestTarget } from './features.js';
import { type Pages, systemPages } from './pages.node.js';
import { translateToX64 } from './translate.js';

const LIMIT_VARIABLE = 'HOOKSTEP_CPU_TARGET';
const SYSTEMS = ['linux', 'darwin', 'win32'];
const ENTRY_PARAMETERS = ['int32_t', 'int32_t', 'int32_t', 'int32_t', 'uint64_t'];

const REASONS: Readonly<Record<TargetName, string>> = {
  avx512: 'the processor and the system support it',
  avx2: 'the processor or the system does not support AVX-512',
  wasm: 'the processor or the system does not support AVX2',
};

// Frees the code of a program that was dropped without being disposed.
const dropped = new FinalizationRegistry<() => void>((unmap) => unmap());

function loadCode(pages: Pages, { bytes, offsets }: ReturnType<typeof translateToX64>): LoadedCode {
  let start: bigint;
  try {
    start = pages.map(bytes);
  } catch (cause) {
    throw new ResourceExhaustedError(`A step cannot be compiled: ${messageOf(cause)}. Try engine: 'wasm'.`, { cause });
  }
  const unmap = pages.unmap.bind(pages, start, bytes.length);
  const code = {
    addresses: offsets.map((offset) => Number(start) + offset),
    free(): void {
      if (dropped.unregister(code)) unmap();
    },
  };
  dropped.register(code, unmap, code);
  return code;
}

function processorAt(koffi: Koffi, cpuid: bigint, xgetbv: bigint): Processor {
  const query = (address: bigint, leaf: number) => {
    const results = new Uint32Array(4);
    koffi.decode(address, koffi.proto('void', ['int32_t', 'void *']))(leaf, results);
    return results;
  };
  return {
    cpuid: (leaf) => query(cpuid, leaf),
    xgetbv: () => query(xgetbv, 0),
    savesAvx512OnDemand() {
      if (process.platform !== 'darwin') return false;
      const sysctl = koffi.load(null).func('int sysctlbyname(const char *, void *, void *, void *, size_t)');
      const answer = new Int32Array(1);
      sysctl('hw.optional.avx512f', answer, BigUint64Array.of(BigInt(answer.byteLength)), null, 0);
      return answer[0] === 1;
    },
  };
}

/** Throws if the system refuses executable memory. It maps one page, which stays for the life of the process. */
function examineProcessor(koffi: Koffi): TargetChoice {
  const pages = systemPages(koffi);
  const { bytes, offsets } = assembleEntries(process.platform === 'win32' ? WINDOWS : SYSTEM_V);
  const start = pages.map(bytes);
  const at = (name: keyof typeof offsets): bigint => start + BigInt(offsets[name]);
  const target = widestTarget(processorAt(koffi, at('cpuid'), at('xgetbv')));
  const host: MachineCodeHost = {
    load(functions, { buffer }) {
      const memoryAddress = koffi.address(new Uint8Array(buffer));
      pages.preferHugePages(memoryAddress, buffer.byteLength);
      return loadCode(pages, translateToX64(functions, memoryAddress));
    },
    unshared(elements) {
      try {
        return koffi.view(koffi.address(elements), elements.byteLength);
      } catch {
        return undefined;
      }
    },
    call: koffi.decode(at('entry'), koffi.proto('void', ENTRY_PARAMETERS)),
    // koffi allocates a thread's stack in `load`, so a call before `load` crashes.
    callSource: `((koffi) => {
      koffi.load(${process.platform === 'win32' ? "'kernel32.dll'" : null});
      return koffi.decode(${at('entry')}n, koffi.proto('void', ${JSON.stringify(ENTRY_PARAMETERS)}));
    })(require(${JSON.stringify(koffiPath())}))`,
  };
  return { target, reason: REASONS[target], ...(target !== 'wasm' && { host }) };
}

function examineMachine(): TargetChoice {
  const { arch, platform } = process;
  if (arch !== 'x64' || !SYSTEMS.includes(platform)) {
    return { target: 'wasm', reason: `there is no machine code for ${platform} on ${arch}` };
  }
  let koffi: Koffi;
  try {
    koffi = loadKoffi();
  } catch (error) {
    const [cause] = messageOf(error).split('\n');
    return { target: 'wasm', reason: `machine code needs the optional package "koffi", which did not load (${cause})` };
  }
  try {
    return examineProcessor(koffi);
  } catch (error) {
    return { target: 'wasm', reason: messageOf(error) };
  }
}

let examined: TargetChoice | undefined;

/** The widest target that this machine supports, up to `limit`. */
export function chooseTarget(limit = process.env[LIMIT_VARIABLE]?.trim().toLowerCase() || 'avx512'): TargetChoice {
  if (!Object.hasOwn(TARGETS, limit)) {
    const names = Object.keys(TARGETS).join(', ');
    throw new InvalidArgumentError(`${LIMIT_VARIABLE} is "${limit}". Set it to one of ${names}, or unset it.`);
  }
  const { name, lanes } = TARGETS[limit as TargetName];
  const reason = `${LIMIT_VARIABLE} is "${name}"`;
  if (name === 'wasm') return { target: name, reason };
  examined ??= examineMachine();
  return TARGETS[examined.target].lanes > lanes ? { ...examined, target: name, reason } : examined;
}
