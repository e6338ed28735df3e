// The page's two hooks. Nothing in them is particular to a browser.
import { type Coordinator, type RunContext, type RunValues, type Session, SessionRunHook } from 'hookstep';

export const STEPS_PER_POINT = 20;

type Curve = { points: number[]; sum: number };

/** Averages the loss into points. They are saved in the checkpoint, so the curve is whole after a reload. */
export class LossCurveHook extends SessionRunHook {
  // The saved state is found by this name. The default is the class's, which a minifier changes from build to build.
  readonly name = 'LossCurveHook';
  curve: Curve = { points: [], sum: 0 };

  override beforeRun() {
    return { fetches: { loss: 'loss' } } as const;
  }

  override afterRun({ globalStep }: RunContext, { results }: RunValues<LossCurveHook>): void {
    this.curve.sum += results.loss;
    if (globalStep % STEPS_PER_POINT !== 0) return;
    this.curve.points.push(this.curve.sum / STEPS_PER_POINT);
    this.curve.sum = 0;
  }

  override saveState(): Curve {
    return this.curve;
  }

  override restoreState(curve: Curve): void {
    this.curve = curve;
  }
}

/** Lets a button do what Ctrl-C does in a terminal: end the step, save, and leave the run to be resumed. */
export class PauseHook extends SessionRunHook {
  readonly name = 'PauseHook';
  #coordinator: Coordinator | undefined;

  override afterCreateSession(_session: Session, coordinator: Coordinator): void {
    this.#coordinator = coordinator;
  }

  pause(): void {
    this.#coordinator?.requestPause('paused from the page');
  }
}
