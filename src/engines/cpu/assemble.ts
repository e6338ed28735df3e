// Turns a program's kernels into one WebAssembly module. For a kernel in machine code, the module has a stub that calls
// it.
import type { Image } from './image.js';
import { buildFunction } from './ir/builder.js';
import type { FunctionCode } from './ir/code.js';
import { host } from './ir/instructions.js';
import { type DriverOptions, driverFunctions, kernelFunction } from './kernels/driver.js';
import type { LoadedCode } from './machine-code.js';
import { TARGETS } from './target.js';
import { encodeModule } from './wasm/module.js';
import { translateToWasm } from './wasm/translate.js';

interface Assembled {
  readonly moduleBytes: Uint8Array<ArrayBuffer>;
  readonly machineCode: LoadedCode | undefined;
}

const stubFor = (address: number): FunctionCode =>
  buildFunction(TARGETS.wasm, (...parameters) => host.machineCode(address, parameters));

/** The kernels keep their indices in the module's table. `load` is called only if some kernel is machine code. */
export function assemble(
  kernels: Image['kernels'],
  options: DriverOptions,
  load: (functions: readonly FunctionCode[]) => LoadedCode,
): Assembled {
  const functions = kernels.map(({ kernel, tensorCount }) => kernelFunction(kernel, tensorCount));
  const inMachineCode = functions.filter(({ target }) => target.name !== 'wasm');
  const machineCode = inMachineCode.length > 0 ? load(inMachineCode) : undefined;
  const stubs = new Map(inMachineCode.map((code, index) => [code, stubFor(machineCode!.addresses[index]!)]));

  const table = functions.map((code, index) => ({
    name: `${kernels[index]!.kernel.name}${index}`,
    body: translateToWasm(stubs.get(code) ?? code),
  }));
  const exported = Object.entries(driverFunctions(options)).map(([name, code]) => ({
    name,
    body: translateToWasm(code),
    isExported: true,
  }));
  const moduleBytes = encodeModule({ sharesMemory: options.sharesMemory, functions: [...table, ...exported] });
  return { moduleBytes, machineCode };
}
