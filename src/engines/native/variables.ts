// The ops on TensorFlow's resource variables, which keep their values in the runtime between runs.
import type { TensorType } from '../../runtime/value.js';
import type { FusedUpdate } from './fused-updates.js';
import { attr, type OpOptions, type Output } from './graph-def.js';
import type { Sharing } from './placement.js';
import type { TensorFlowOps } from './tensorflow-ops.js';

const INT32 = attr.type('int32');

/** The ops on one variable in one graph. Equal reads share an op, and assignments wait for the ops in `after`. */
export class VariableOps {
  readonly #handle: Output;
  readonly #device: string;
  readonly #addsUp: boolean;
  readonly #rows = new Map<Output, Output>();
  #whole: Output | undefined;

  constructor(
    private readonly ops: TensorFlowOps,
    name: string,
    { shape, dtype }: TensorType,
    sharing: Sharing | undefined,
  ) {
    this.#device = sharing?.deviceOf(name) ?? ops.device;
    this.#addsUp = sharing?.addsUp(name) ?? false;
    const attrs = { shared_name: name, dtype: attr.type(dtype), shape: attr.shape(shape) };
    this.#handle = ops.add('VarHandleOp', [], { attrs, dtype, device: this.#device });
  }

  /** The row reads that have been added so far. Each of them checks its ids. */
  get gathers(): Output[] {
    return [...this.#rows.values()];
  }

  read(): Output {
    this.#whole ??= this.#use('ReadVariableOp', []);
    return this.#whole;
  }

  /** Only these rows leave the variable's device. */
  gather(ids: Output): Output {
    if (!this.#rows.has(ids)) this.#rows.set(ids, this.#use('ResourceGather', [ids], { attrs: { Tindices: INT32 } }));
    return this.#rows.get(ids)!;
  }

  overwrite(value: Output, after: readonly Output[] = []): Output {
    return this.#use('AssignVariableOp', [value], { after });
  }

  /** Reads the value after `assignment`, including other processes' changes. */
  readAfter(assignment: Output): Output {
    return this.#use('ReadVariableOp', [], { after: [assignment] });
  }

  /** Computes what the assignment needs, and returns a function that adds the assignment itself. */
  prepareAssign(value: Output): (after: readonly Output[]) => Output {
    if (!this.#addsUp) return (after) => this.overwrite(value, after);
    const change = this.ops.op('Sub', [value, this.read()]);
    return (after) => this.#use('AssignAddVariableOp', [change], { after });
  }

  prepareAssignRows(ids: Output, rows: Output, { shape }: TensorType): (after: readonly Output[]) => Output {
    const { ops } = this;
    // The rows are read even if nothing uses them, so that an invalid id is found before anything is assigned.
    const before = this.gather(ids);
    const scatter = (type: string, update: Output) => (after: readonly Output[]) =>
      this.#use(type, [ids, update], { after, attrs: { Tindices: INT32 } });
    if (!this.#addsUp) return scatter('ResourceScatterUpdate', rows);
    // Each occurrence of a repeated id carries the whole change, so the change is divided by the number of occurrences.
    const ones = ops.op('BroadcastTo', [
      ops.scalar(1, 'float32'),
      ops.integers(shape.map((length, axis) => (axis === 0 ? length : 1))),
    ]);
    return scatter(
      'ResourceScatterAdd',
      ops.op('RealDiv', [ops.op('Sub', [rows, before]), ops.sumDuplicates(ids, ones, shape[0]!)]),
    );
  }

  /** Updates this weight and its slots in place, in one pass. */
  apply(
    kernel: FusedUpdate['kernel'],
    slots: readonly VariableOps[],
    operands: readonly Output[],
    after: readonly Output[],
  ): Output {
    // Adam's kernel corrects the bias with these powers of the decays. They are 0 because the rate already includes the
    // correction.
    const powers = kernel === 'ResourceApplyAdam' ? [0, 0].map((power) => this.ops.scalar(power, 'float32')) : [];
    const handles = [this, ...slots].map((variable) => variable.#handle);
    return this.ops.add(kernel, [...handles, ...powers, ...operands], {
      attrs: { T: attr.type('float32') },
      after,
    });
  }

  #use(type: string, operands: readonly Output[], { attrs, after }: OpOptions = {}): Output {
    const dtype = attr.type(this.#handle.dtype);
    return this.ops.add(type, [this.#handle, ...operands], { attrs: { dtype, ...attrs }, after, device: this.#device });
  }
}
