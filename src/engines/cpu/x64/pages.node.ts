// Executable memory from the operating system. Pages are writable while the code is copied in, and executable only
// afterwards, so they are never both.
import type { Koffi } from '../../koffi.node.js';

export interface Pages {
  /** Returns the address of a copy of `bytes` that can be run. Throws if the system refuses. */
  map(bytes: Uint8Array): bigint;
  unmap(address: bigint, length: number): void;
  /** Advises Linux to back data with 2 MB pages, which speeds up a step of tens of megabytes by about 6%. */
  preferHugePages(address: bigint, length: number): void;
}

/** The calls that differ between systems. A call that fails returns a falsy value. */
interface System {
  allocate(length: number): bigint | null;
  copy(address: bigint, bytes: Uint8Array, length: number): void;
  makeExecutable(address: bigint, length: number): boolean;
  free(address: bigint, length: number): void;
}

function posix(koffi: Koffi): System {
  const [PROT_READ, PROT_WRITE, PROT_EXEC, MAP_PRIVATE, MAP_FAILED] = [1, 2, 4, 2, 2n ** 64n - 1n];
  const MAP_ANONYMOUS = process.platform === 'darwin' ? 0x1000 : 0x20;
  const libc = koffi.load(null);
  const mmap = libc.func('void *mmap(void *, size_t, int, int, int, int64_t)');
  const mprotect = libc.func('int mprotect(void *, size_t, int)');
  return {
    allocate(length) {
      const address = mmap(null, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      return address === MAP_FAILED ? null : address;
    },
    copy: libc.func('void *memcpy(void *, const void *, size_t)'),
    makeExecutable: (address, length) => mprotect(address, length, PROT_READ | PROT_EXEC) === 0,
    free: libc.func('int munmap(void *, size_t)'),
  };
}

function windows(koffi: Koffi): System {
  const [MEM_COMMIT, MEM_RESERVE, MEM_RELEASE, PAGE_READWRITE, PAGE_EXECUTE_READ] = [0x1000, 0x2000, 0x8000, 4, 0x20];
  const kernel = koffi.load('kernel32.dll');
  const allocate = kernel.func('void *VirtualAlloc(void *, size_t, uint32_t, uint32_t)');
  const protect = kernel.func('int VirtualProtect(void *, size_t, uint32_t, void *)');
  const free = kernel.func('int VirtualFree(void *, size_t, uint32_t)');
  return {
    allocate: (length) => allocate(null, length, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE),
    copy: koffi.load('ntdll.dll').func('void RtlMoveMemory(void *, const void *, size_t)'),
    makeExecutable: (address, length) => protect(address, length, PAGE_EXECUTE_READ, new Uint32Array(1)) !== 0,
    free: (address) => free(address, 0, MEM_RELEASE),
  };
}

export function systemPages(koffi: Koffi): Pages {
  const system = process.platform === 'win32' ? windows(koffi) : posix(koffi);
  const MADV_HUGEPAGE = 14;
  const advise = process.platform === 'linux' ? koffi.load(null).func('int madvise(void *, size_t, int)') : undefined;
  return {
    map(bytes) {
      const address = system.allocate(bytes.length);
      if (!address) throw new Error(`the system refused ${bytes.length} bytes of memory for code`);
      system.copy(address, bytes, bytes.length);
      if (system.makeExecutable(address, bytes.length)) return address;
      system.free(address, bytes.length);
      throw new Error('the system does not allow executable memory');
    },
    unmap: system.free,
    preferHugePages: (address, length) => advise?.(address, length, MADV_HUGEPAGE),
  };
}
