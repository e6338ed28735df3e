// The x86-64 instructions that the back end uses, under their mnemonics in Intel's manual. Where one mnemonic has
// several forms, a suffix tells them apart. test/services/cpu/encoder.test.ts checks each against a disassembler.

interface ScalarOpcode {
  readonly opcode: readonly number[];
  /** The rest of the opcode, which takes the place of the "reg" operand. */
  readonly extension?: number;
  readonly isWide?: boolean;
}

const scalar = {
  mov: { opcode: [0x8b] },
  mov64: { opcode: [0x8b], isWide: true },
  movStore: { opcode: [0x89] },
  movStore64: { opcode: [0x89], isWide: true },
  movImmediate: { opcode: [0xc7], extension: 0 },
  movzxByte: { opcode: [0x0f, 0xb6] },
  add: { opcode: [0x03] },
  addImmediate: { opcode: [0x81], extension: 0 },
  addImmediate64: { opcode: [0x81], extension: 0, isWide: true },
  andImmediate64: { opcode: [0x81], extension: 4, isWide: true },
  cmp: { opcode: [0x3b] },
  imul: { opcode: [0x0f, 0xaf] },
  div: { opcode: [0xf7], extension: 6 },
  setne: { opcode: [0x0f, 0x95], extension: 0 },
  prefetcht0: { opcode: [0x0f, 0x18], extension: 1 },
  call: { opcode: [0xff], extension: 2 },
  push: { opcode: [0xff], extension: 6 },
  pop: { opcode: [0x8f], extension: 0 },
} satisfies Record<string, ScalarOpcode>;

export type ScalarMnemonic = keyof typeof scalar;
export const SCALAR_OPCODES: Readonly<Record<ScalarMnemonic, ScalarOpcode>> = scalar;

/** The instructions without operands. */
export const BARE_OPCODES = {
  ret: [0xc3],
  vzeroupper: [0xc5, 0xf8, 0x77],
  cpuid: [0x0f, 0xa2],
  xgetbv: [0x0f, 0x01, 0xd0],
} as const;

interface VectorOpcode {
  /** The escape bytes and the mandatory prefix, as VEX and EVEX number them. */
  readonly map: number;
  readonly prefix: number;
  readonly opcode: number;
  readonly extension?: number;
  /** The size of the memory operand, where that is less than a whole vector. */
  readonly memoryBytes?: number;
  readonly isVexOnly?: boolean;
}

const MAPS = { '0F': 1, '0F38': 2, '0F3A': 3 } as const;
const PREFIXES = { none: 0, '66': 1, F3: 2 } as const;

const form = (
  prefix: keyof typeof PREFIXES,
  map: keyof typeof MAPS,
  opcode: number,
  rest: Partial<VectorOpcode> = {},
): VectorOpcode => ({ prefix: PREFIXES[prefix], map: MAPS[map], opcode, ...rest });

// In EVEX, `vroundps` is called `vrndscaleps`, and the two that move a quad end in `f32x4`.
export const VECTOR_OPCODES = {
  vmovups: form('none', '0F', 0x10),
  vmovupsStore: form('none', '0F', 0x11),
  vmovlpsStore: form('none', '0F', 0x13, { memoryBytes: 8 }),
  vmovssStore: form('F3', '0F', 0x11, { memoryBytes: 4 }),
  vmovd: form('66', '0F', 0x6e, { memoryBytes: 4 }),
  vbroadcastss: form('66', '0F38', 0x18, { memoryBytes: 4 }),
  vinsertps: form('66', '0F3A', 0x21, { memoryBytes: 4 }),
  vextractps: form('66', '0F3A', 0x17, { memoryBytes: 4 }),
  vinsertf128: form('66', '0F3A', 0x18, { memoryBytes: 16 }),
  vextractf128: form('66', '0F3A', 0x19, { memoryBytes: 16 }),
  vshufps: form('none', '0F', 0xc6),

  vandps: form('none', '0F', 0x54),
  vandnps: form('none', '0F', 0x55),
  vorps: form('none', '0F', 0x56),
  vxorps: form('none', '0F', 0x57),

  vaddps: form('none', '0F', 0x58),
  vsubps: form('none', '0F', 0x5c),
  vmulps: form('none', '0F', 0x59),
  vdivps: form('none', '0F', 0x5e),
  vminps: form('none', '0F', 0x5d),
  vmaxps: form('none', '0F', 0x5f),
  vsqrtps: form('none', '0F', 0x51),
  vroundps: form('66', '0F3A', 0x08),
  vcmpps: form('none', '0F', 0xc2),
  vcvtdq2ps: form('none', '0F', 0x5b),
  vcvttps2dq: form('F3', '0F', 0x5b),

  vpaddd: form('66', '0F', 0xfe),
  vpsubd: form('66', '0F', 0xfa),
  vpmulld: form('66', '0F38', 0x40),
  vpminsd: form('66', '0F38', 0x39),
  vpmaxsd: form('66', '0F38', 0x3d),
  vpabsd: form('66', '0F38', 0x1e),
  vpslld: form('66', '0F', 0x72, { extension: 6 }),
  vpsrad: form('66', '0F', 0x72, { extension: 4 }),
  vpsrld: form('66', '0F', 0x72, { extension: 2 }),
  vpcmpeqd: form('66', '0F', 0x76),
  vpcmpgtd: form('66', '0F', 0x66),

  kmovw: form('none', '0F', 0x90, { memoryBytes: 2, isVexOnly: true }),
  vpmovm2d: form('F3', '0F38', 0x38),
};

export type VectorMnemonic = keyof typeof VECTOR_OPCODES;
