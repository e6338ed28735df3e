import { resolveOutputPath } from '../../checkpoint/output-path.js';
import { InvalidArgumentError } from '../../runtime/errors.js';
import { checkOptions, is } from '../../runtime/options.js';
import { Callback } from '../callback.js';

/** The options of {@link BackupAndRestore}. */
export interface BackupAndRestoreOptions {
  readonly backupDir: string;
  /** A number saves after every so many steps too. The default saves after each epoch. */
  readonly saveFreq?: 'epoch' | number | undefined;
  /** Whether a finished run removes its backup, so that the next call trains anew. The default is true. */
  readonly deleteCheckpoint?: boolean | undefined;
}

/** Makes a `fit` that was cut short go on exactly where it was. It is `modelDir`, for one call and without the logs. */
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

  /** Refuses, since restoring happens before any hook has a say. */
  override toHook(): never {
    throw new InvalidArgumentError(
      'BackupAndRestore works only in fit. An Estimator resumes from its "modelDir" by itself.',
    );
  }
}
