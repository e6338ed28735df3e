import { resolveOutputPath } from '../../checkpoint/output-path.js';
import { InvalidArgumentError } from '../../runtime/errors.js';
import { checkOptions, is } from '../../runtime/options.js';
import { Callback } from '../callback.js';

/** The options of {@link BackupAndRestore}. */
export interface BackupAndRestoreOptions {
  readonly backupDir: string;
  /** With a number, it also saves every that many steps. The default is to save after each epoch. */
  readonly saveFreq?: 'epoch' | number | undefined;
  /** Whether a finished run deletes its backup, so that the next call trains from the start. The default is true. */
  readonly deleteCheckpoint?: boolean | undefined;
}

/**
 * Lets an interrupted `fit` resume exactly where it stopped. It works like `modelDir`, but for a single call and
 * without logs.
 *
 * @example
 * await fit(model, x, y, { epochs: 100, callbacks: [new BackupAndRestore({ backupDir: 'runs/backup' })] });
 */
export class BackupAndRestore extends Callback {
  readonly name: string = 'BackupAndRestore';
  /** @internal */
  readonly backupDir: string;
  /** @internal */
  readonly saveFreq: 'epoch' | number;
  /** @internal */
  readonly deleteCheckpoint: boolean;

  constructor(options: BackupAndRestoreOptions) {
    super();
    checkOptions(this.name, options, {
      backupDir: is.required(is.nonEmptyString),
      saveFreq: is.either(is.oneOf('epoch'), is.positiveInteger),
      deleteCheckpoint: is.boolean,
    });
    this.backupDir = resolveOutputPath(options.backupDir);
    this.saveFreq = options.saveFreq ?? 'epoch';
    this.deleteCheckpoint = options.deleteCheckpoint ?? true;
  }

  /** Throws, because a session is restored before any hook runs. */
  override toHook(): never {
    throw new InvalidArgumentError(
      'BackupAndRestore works only in fit. An Estimator resumes from its "modelDir" by itself.',
    );
  }
}
