import { checkOptions, is, type Rules } from '../../runtime/options.js';
import { Callback } from '../callback.js';
import { type CallbackEvents, EVENT_NAMES } from '../events.js';

/** A function for any of the events. Unless it is an arrow function, `this` is the callback. */
export type LambdaCallbackOptions = Partial<CallbackEvents> & ThisType<Callback>;

/**
 * A callback that is built from plain functions.
 *
 * @example
 * const report = new LambdaCallback({ onEpochEnd: (epoch, logs) => console.log(epoch, logs.loss) });
 * await fit(model, x, y, { epochs: 10, callbacks: [report] });
 */
export class LambdaCallback extends Callback {
  readonly name: string = 'LambdaCallback';
  /** The functions, which are what distinguishes one `LambdaCallback` from another. */
  override readonly settings: LambdaCallbackOptions;

  constructor(options: LambdaCallbackOptions = {}) {
    super();
    this.settings = options;
    const rules = Object.fromEntries(EVENT_NAMES.map((event) => [event, is.function]));
    checkOptions(this.name, options, rules as Rules<LambdaCallbackOptions>);
    for (const event of EVENT_NAMES) if (options[event]) Object.assign(this, { [event]: options[event] });
  }
}
