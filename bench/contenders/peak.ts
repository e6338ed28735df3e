// Prints the GFLOP/s of one thread that does nothing but SIMD multiplications and additions in registers.
import { buildFunction, mutable } from '../../src/engines/cpu/assembler/builder.js';
import { encodeModule } from '../../src/engines/cpu/assembler/encoding.js';
import { f32x4, forRange, v128 } from '../../src/engines/cpu/assembler/instructions.js';

// Enough separate chains to hide the latency of both instructions, and few enough to stay in registers.
const CHAINS = 13;
const TRIPS = 100_000;
const FLOPS_IN_CALL = TRIPS * CHAINS * 2 * 4;
const COUNTED_MS = 2000;

const body = buildFunction((address) => {
  const factor = v128.load(address);
  const chains = Array.from({ length: CHAINS }, (_, place) => mutable(v128.load(address, 16 * place)));
  forRange(0, TRIPS, () => {
    for (const chain of chains) chain.set(f32x4.add(f32x4.mul(chain, factor), factor));
  });
  for (const [place, chain] of chains.entries()) v128.store(address, 16 * place, chain);
});
const bytes = encodeModule({ imports: {}, sharesMemory: false, functions: [{ name: 'run', body, isExported: true }] });
const { instance } = await WebAssembly.instantiate(bytes, { host: { memory: new WebAssembly.Memory({ initial: 1 }) } });
const run = instance.exports.run as () => void;

function gigaflopsOver(durationMs: number): number {
  const start = performance.now();
  let calls = 0;
  for (; performance.now() - start < durationMs; calls++) run();
  return (calls * FLOPS_IN_CALL) / (performance.now() - start) / 1e6;
}

gigaflopsOver(COUNTED_MS / 4);
console.log(gigaflopsOver(COUNTED_MS));
