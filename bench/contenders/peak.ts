// Prints the GFLOP/s of one thread that only multiplies and adds in registers, with the default engine's vectors.
import { assemble } from '../../src/engines/cpu/assemble.js';
import { Heap } from '../../src/engines/cpu/heap.js';
import { mutable } from '../../src/engines/cpu/ir/builder.js';
import { floats, forRange, simd } from '../../src/engines/cpu/ir/instructions.js';
import type { Kernel } from '../../src/engines/cpu/kernels/kernel.js';
import { TARGETS } from '../../src/engines/cpu/target.js';
import { HOST_FUNCTIONS } from '../../src/engines/cpu/wasm/module.js';
import { chooseTarget } from '../../src/engines/cpu/x64/host.node.js';

const { target: name, host } = chooseTarget();
const target = TARGETS[name];

// Enough separate chains to hide the latency of both instructions, and few enough to stay in registers.
const CHAINS = target.registers - 2;
const TRIPS = 100_000;
const FLOPS_IN_CALL = TRIPS * CHAINS * 2 * target.lanes;
const COUNTED_MS = 700;

const kernel: Kernel = {
  name: 'peak',
  spec: null,
  target,
  units: 1,
  cycles: 0,
  emit([address]) {
    const load = (index: number) => simd.load(address!, 64 * index, target.lanes);
    const factor = load(CHAINS);
    const chains = Array.from({ length: CHAINS }, (_, index) => mutable(load(index)));
    forRange(0, TRIPS, () => {
      for (const chain of chains) chain.set(floats.add(floats.mul(chain, factor), factor));
    });
    for (const [index, chain] of chains.entries()) simd.store(address!, 64 * index, chain, target.lanes);
  },
};

// A step's record: kernel 0, one unit, one chunk, and a length of one word. Its tensor is at address 0.
const RECORD = 4096;
const heap = new Heap(true);
heap.ints.set([0, 1, 1, 4], RECORD / 4);
const { moduleBytes, machineCode } = assemble(
  [{ kernel, tensorCount: 1 }],
  { threads: 1, sharesMemory: true, mayBlock: true },
  (code) => host!.load(code, heap.memory),
);
const unused = () => {};
const imports = Object.fromEntries(Object.keys(HOST_FUNCTIONS).map((name) => [name, unused]));
const { instance } = await WebAssembly.instantiate(moduleBytes, {
  host: { ...imports, memory: heap.memory, machineCode: host?.call ?? unused },
});
const run = instance.exports.run as (first: number, end: number) => void;

function gigaflopsOver(durationMs: number): number {
  const start = performance.now();
  let calls = 0;
  for (; performance.now() - start < durationMs; calls++) run(RECORD, RECORD + 4);
  return (calls * FLOPS_IN_CALL) / (performance.now() - start) / 1e6;
}

gigaflopsOver(COUNTED_MS / 4);
console.log(gigaflopsOver(COUNTED_MS));
machineCode?.free();
