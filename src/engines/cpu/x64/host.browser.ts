import type { TargetChoice } from '../machine-code.js';

export function chooseTarget(): TargetChoice {
  return { target: 'wasm', reason: 'a browser cannot run machine code' };
}
