import { BackupAndRestore } from './backup-and-restore.js';
import { CSVLogger } from './csv-logger.js';
import { EarlyStopping } from './early-stopping.js';
import { History } from './history.js';
import { ModelCheckpoint } from './model-checkpoint.js';
import { ReduceLROnPlateau } from './reduce-lr-on-plateau.js';
import { TerminateOnNaN } from './terminate-on-nan.js';

const WITHOUT_USER_CODE: readonly unknown[] = [
  BackupAndRestore,
  CSVLogger,
  EarlyStopping,
  History,
  ModelCheckpoint,
  ReduceLROnPlateau,
  TerminateOnNaN,
];

/** False for a built-in callback that can neither change nor restore a value of the user's. A subclass can. */
export const mayRunUserCode = (callback: object): boolean => !WITHOUT_USER_CODE.includes(callback.constructor);
