// The x86-64 encoder, checked by binutils' disassembler.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Image } from '../../../src/engines/cpu/image.js';
import { kernelFunction } from '../../../src/engines/cpu/kernels/driver.js';
import { planProgram } from '../../../src/engines/cpu/plan/plan.js';
import { TARGETS } from '../../../src/engines/cpu/target.js';
import { Encoder } from '../../../src/engines/cpu/x64/encoder.js';
import { assembleEntries, WINDOWS } from '../../../src/engines/cpu/x64/entry.js';
import { SCALAR_OPCODES, VECTOR_OPCODES } from '../../../src/engines/cpu/x64/opcodes.js';
import { translateToX64 } from '../../../src/engines/cpu/x64/translate.js';
import { prune } from '../../../src/graph/graph.js';
import { busyStep } from '../../cpu/graphs.js';
import { scratchFolder } from '../../support/folders.js';

/** Each instruction's text, without the sizes of memory operands, and without padding. */
function disassemble(bytes) {
  const file = join(scratchFolder(), 'code.bin');
  writeFileSync(file, bytes);
  const flags = ['-D', '-b', 'binary', '-m', 'i386:x86-64', '-M', 'intel', '--no-show-raw-insn'];
  const listing = execFileSync('objdump', [...flags, file], { encoding: 'utf8', maxBuffer: 2 ** 28 });
  return Array.from(listing.matchAll(/^ *\w+:\t(.*)$/gm), ([, text]) =>
    text
      .replace(/\{evex\} |\w+ PTR |\+riz\*1|\*1/g, '')
      .replace(/ +/g, ' ')
      .trim(),
  ).filter((text) => text !== 'int3');
}

const GENERAL = 'ax cx dx bx sp bp si di'.split(' ');
const register64 = (number) => (number < 8 ? `r${GENERAL[number]}` : `r${number}`);
const register32 = (number) => (number < 8 ? `e${GENERAL[number]}` : `r${number}d`);
const vectorRegister = (lanes, number) => `${{ 4: 'x', 8: 'y', 16: 'z' }[lanes]}mm${number}`;
const hex = (value) => `${value < 0 ? '-' : ''}0x${Math.abs(value).toString(16)}`;

// Displacements on both sides of the limits of one byte, for each unit that EVEX counts it in.
const DISPLACEMENTS = [0, 4, 8, 124, 128, 508, 512, 2032, 2048, 4064, 8128, 8192, 2 ** 31 - 4, -4096];
const ADDRESSES = DISPLACEMENTS.map((displacement, index) =>
  index % 3 === 0
    ? { base: [4, 10, 13][(index % 9) / 3], displacement }
    : { base: 15, index: index === 4 ? 12 : index, displacement },
);
const addressText = ({ base, index, displacement }) =>
  `[${register64(base)}${index === undefined ? '' : `+${register64(index)}`}${displacement < 0 ? '' : '+'}${hex(displacement)}]`;

/** Encodes each case, and expects the text that it gives. */
function expectListing(usesEvex, cases) {
  const code = new Encoder(usesEvex);
  const expected = cases.map((write) => write(code));
  expect(disassemble(code.finish())).toEqual(expected);
}

// `r` is the "reg" operand, `m` the "r/m" operand, and `i` the immediate. A capital letter is 64 bits wide.
const SCALAR_FORMS = {
  mov: 'mov r,m',
  mov64: 'mov R,M',
  movStore: 'mov m,r',
  movStore64: 'mov M,R',
  movImmediate: 'mov m,i',
  movzxByte: 'movzx r,b',
  add: 'add r,m',
  addImmediate: 'add m,i',
  addImmediate64: 'add M,i',
  andImmediate64: 'and M,i',
  cmp: 'cmp r,m',
  imul: 'imul r,m',
  div: 'div m',
  setne: 'setne b',
  prefetcht0: 'prefetcht0 a',
  call: 'call M',
  push: 'push M',
  pop: 'pop M',
};

test.each(Object.keys(SCALAR_OPCODES))('%s', (mnemonic) => {
  const [name, operands] = SCALAR_FORMS[mnemonic].split(' ');
  // `b` is `al` or memory, and `a` is memory alone.
  const registers = { true: [...new Array(16).keys()], false: operands === 'a' ? [] : [0] }[/m/i.test(operands)];
  const cases = [...registers, ...ADDRESSES].map((rm, index) => (code) => {
    const reg = (5 * index + 3) % 16;
    code.scalar(mnemonic, reg, rm, operands.includes('i') ? 0x12345678 : undefined);
    const rmText = (ofRegister) => (typeof rm === 'number' ? ofRegister(rm) : addressText(rm));
    const texts = {
      r: register32(reg),
      R: register64(reg),
      m: rmText(register32),
      M: rmText(register64),
      i: '0x12345678',
    };
    return `${name} ${operands.split(',').map((letter) => texts[letter] ?? rmText(() => 'al'))}`;
  });
  expectListing(false, cases);
});

// `r`, `v` and `m` are the operands "reg", "vvvv" and "r/m". `q` is an "r/m" of one quad, `a` one in memory, and `n` one
// in a register. `k` is a "reg" that is a mask register in EVEX. Any other mnemonic has the form "r,v,m".
const VECTOR_FORMS = {
  'r,m': ['vmovups', 'vsqrtps', 'vcvtdq2ps', 'vcvttps2dq', 'vpabsd'],
  'r,m,i': ['vroundps'],
  'r,q': ['vbroadcastss'],
  'r,a': ['vmovd'],
  'a,r': ['vmovupsStore', 'vmovlpsStore', 'vmovssStore'],
  'a,r,i': ['vextractps'],
  'q,r,i': ['vextractf128'],
  'r,v,a,i': ['vinsertps'],
  'r,v,q,i': ['vinsertf128'],
  'r,v,m,i': ['vshufps'],
  'v,n,i': ['vpslld', 'vpsrad', 'vpsrld'],
  'k,v,m': ['vpcmpeqd', 'vpcmpgtd', 'vcmpps'],
};
const QUAD_ONLY = ['vmovd', 'vmovlpsStore', 'vmovssStore', 'vextractps', 'vinsertps'];
const EVEX_NAMES = { vroundps: 'vrndscaleps', vinsertf128: 'vinsertf32x4', vextractf128: 'vextractf32x4' };
const ON_MASKS = ['kmovw', 'vpmovm2d'];

function vectorCases(mnemonic, usesEvex, lanes) {
  const form = (Object.keys(VECTOR_FORMS).find((each) => VECTOR_FORMS[each].includes(mnemonic)) ?? 'r,v,m').split(',');
  const count = usesEvex ? 32 : 16;
  const name = mnemonic === 'vcmpps' ? 'vcmpltps' : (usesEvex && EVEX_NAMES[mnemonic]) || mnemonic.replace('Store', '');
  const operands = [...(form.includes('a') ? [] : new Array(count).keys()), ...(form.includes('n') ? [] : ADDRESSES)];
  return operands.map((rm, index) => (code) => {
    const isMask = usesEvex && form.includes('k');
    const [reg, source] = [isMask ? 1 : (7 * index + 1) % count, form.includes('v') ? (11 * index + 2) % count : 0];
    const immediate = form.includes('i') || mnemonic === 'vcmpps' ? 1 : undefined;
    code.vector(mnemonic, reg, source, rm, { lanes, immediate });
    const rmText = (width) => (typeof rm === 'number' ? vectorRegister(width, rm) : addressText(rm));
    const r = isMask ? 'k1' : vectorRegister(lanes, reg);
    const texts = { r, k: r, v: vectorRegister(lanes, source), q: rmText(4), i: '0x1' };
    return `${name} ${form.map((letter) => texts[letter] ?? rmText(lanes))}`;
  });
}

test.each(Object.keys(VECTOR_OPCODES).filter((each) => !ON_MASKS.includes(each)))('%s', (mnemonic) => {
  const widths = QUAD_ONLY.includes(mnemonic) ? [4] : mnemonic.endsWith('f128') ? [8, 16] : [4, 8, 16];
  for (const usesEvex of [false, true]) {
    const cases = widths
      .filter((lanes) => usesEvex || lanes < 16)
      .flatMap((lanes) => vectorCases(mnemonic, usesEvex, lanes));
    expectListing(usesEvex, cases);
  }
});

test('masks, broadcasts, jumps and constants', () => {
  const code = new Encoder(true);
  const address = { base: 15, index: 9, displacement: 64 };
  code.vector('kmovw', 1, 0, address, { lanes: 4 });
  code.vector('vmovupsStore', 20, 0, address, { lanes: 16, mask: 1 });
  code.vector('vpmovm2d', 17, 0, 1, { lanes: 8 });
  code.vector('vmulps', 31, 2, address, { lanes: 16, broadcasts: true });
  code.jump('notEqual')(0);
  code.loadAddress(15, 0x7f12_3456_7000n);
  code.vector('vshufps', 0, 1, code.constant([0]), { lanes: 16, immediate: 9 });
  expect(disassemble(code.finish().subarray(0, 64))).toEqual([
    'kmovw k1,[r15+r9+0x40]',
    'vmovups [r15+r9+0x40]{k1},zmm20',
    'vpmovm2d ymm17,k1',
    'vmulps zmm31,zmm2,DWORD BCST [r15+r9+0x40]',
    'jne 0x0',
    'movabs r15,0x7f1234567000',
    expect.stringMatching(/^vshufps zmm0,zmm1,\[rip\+0x\w+\],0x9 # 0x40$/),
  ]);
});

test.each(['avx512', 'avx2'])("a training step's kernels for %s disassemble completely", async (name) => {
  const { engine, step } = await busyStep(1);
  engine.dispose();
  const types = new Map(
    prune([step])
      .map(({ attrs }) => [attrs.name, attrs])
      .filter(([, { shape }]) => shape),
  );
  const plan = planProgram([step], (variable) => types.get(variable), { target: TARGETS[name], threads: 1 });
  const kernels = new Image(plan, 1, () => 0).kernels.filter(({ kernel }) => kernel.target.name === name);
  const { bytes, offsets } = translateToX64(
    kernels.map(({ kernel, tensorCount }) => kernelFunction(kernel, tensorCount)),
    0n,
  );
  // The constants follow the last function, and are not instructions.
  const listing = disassemble(bytes.subarray(0, offsets.at(-1)));
  expect(listing.filter((text) => text === 'ret')).toHaveLength(kernels.length - 1);
  expect(listing.filter((text) => /bad|\.byte|fmadd/.test(text))).toEqual([]);
  expect(listing.some((text) => /zmm|\bk1|mm(1[6-9]|[23]\d)/.test(text))).toBe(name === 'avx512');
});

test('the entry for Windows keeps to its calling convention', () => {
  const { bytes, offsets } = assembleEntries(WINDOWS);
  const listing = disassemble(bytes.subarray(offsets.entry, offsets.cpuid));
  const operandsOf = (pattern) => listing.flatMap((text) => text.match(pattern)?.[1] ?? []);
  expect(listing[0]).toBe('mov r10,[rsp+0x28]');
  expect(operandsOf(/^mov \[rsp.*\],(\w+)$/)).toEqual(['rax', 'ecx', 'edx', 'r8d', 'r9d']);
  expect(operandsOf(/^push (\w+)/)).toEqual(['rbx', 'rbp', 'rsi', 'rdi', 'r12', 'r13', 'r14', 'r15']);
  expect(operandsOf(/^pop (\w+)/)).toEqual(operandsOf(/^push (\w+)/).reverse());
  expect(operandsOf(/^vmovups \[.*,xmm(\d+)/)).toEqual(['6', '7', '8', '9', '10', '11', '12', '13', '14', '15']);
  expect(operandsOf(/^vmovups xmm(\d+)/)).toEqual(operandsOf(/^vmovups \[.*,xmm(\d+)/));
  expect(operandsOf(/^mov eax,\[rsp-(\w+)\]/).map(Number)).toEqual(
    [1, 2, 3, 4, 5, 6, 7, 8, 9].map((page) => 4096 * page),
  );
});
