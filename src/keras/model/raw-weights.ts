// A fit with averaging or accumulation returns different weights from those that it trained. This keeps the trained
// ones, so that the next call continues from them, and a loop of one-epoch fits equals one long fit.
import type { Value } from '../../runtime/value.js';
import { ACCUMULATED_STEPS, type VariableInfo } from '../../runtime/variables.js';
import type { Workspace } from '../../session/workspace.js';
import { isSameData } from '../../trace/tensors.js';

interface Overwritten extends VariableInfo {
  readonly raw: Value;
  readonly handedBack: Value;
}

export class RawWeights {
  #overwritten: readonly Overwritten[] = [];

  /** Runs `finish`, and keeps the old value of each trainable weight, and of every other variable that it changes. */
  async keepThrough(
    workspace: Workspace,
    variables: readonly VariableInfo[],
    finish: () => Promise<void>,
  ): Promise<void> {
    if (!variables.some(({ name, role }) => role === 'average' || name.endsWith(ACCUMULATED_STEPS))) return;
    const before = variables.map((variable) => ({ ...variable, raw: workspace.getValue(variable.name) }));
    await finish();
    const after = before.map((each) => ({ ...each, handedBack: workspace.getValue(each.name) }));
    this.#overwritten = after.filter(
      ({ trainable, raw, handedBack }) => trainable || !isSameData(raw.data, handedBack.data),
    );
  }

  /** Puts the raw values back. If the weights have been set since, those train on instead, and start their averages. */
  putBack(workspace: Workspace): void {
    const overwritten = this.#overwritten;
    this.#overwritten = [];
    if (overwritten.every(({ name, handedBack }) => isSameData(workspace.read(name), handedBack.data))) {
      for (const { name, raw } of overwritten) workspace.setValue(name, raw);
      return;
    }
    for (const { name, averageOf } of workspace.variables.list()) {
      if (averageOf !== undefined) workspace.setValue(name, workspace.getValue(averageOf));
    }
  }

  /** The run goes on from a checkpoint, which has the raw values itself. */
  forget(): void {
    this.#overwritten = [];
  }
}
