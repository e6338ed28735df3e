// The exit statuses. 75 is EX_TEMPFAIL of sysexits.h. A signal's status is 128 plus its number, as in a shell.
export const EXIT_STATUS = { done: 0, failed: 1, badUsage: 2, lostPeer: 75, SIGINT: 130, SIGTERM: 143 } as const;

/** The flags or the files are not what the command needs. */
export class UsageError extends Error {
  override name = 'UsageError';
}

/** Errors are matched by name, because importing their classes would load the whole library. */
const STATUS_BY_ERROR: Readonly<Record<string, number>> = {
  UsageError: EXIT_STATUS.badUsage,
  InvalidArgumentError: EXIT_STATUS.badUsage,
  NotFoundError: EXIT_STATUS.badUsage,
  DataError: EXIT_STATUS.badUsage,
  TableError: EXIT_STATUS.badUsage,
  CheckpointMismatchError: EXIT_STATUS.badUsage,
  RunMismatchError: EXIT_STATUS.badUsage,
  UnavailableError: EXIT_STATUS.lostPeer,
};

export function exitStatusOf(error: unknown): number {
  return (error instanceof Error && STATUS_BY_ERROR[error.name]) || EXIT_STATUS.failed;
}
