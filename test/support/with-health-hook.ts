// Loaded ahead of a script. Each of its training sessions then has a HealthHook, whose findings show as warnings.
import { isMainThread } from 'node:worker_threads';

if (isMainThread) {
  const [{ HealthHook }, { Loop }] = await Promise.all([import('hookstep'), import('../../src/session/loop.js')]);
  const open = Loop.open;
  Loop.open = (parts) => {
    const hooks = [...(parts.hooks ?? []), new HealthHook({ every: { steps: 10 } })];
    return open((parts.mode ?? 'train') === 'train' ? { ...parts, hooks } : parts);
  };
}
