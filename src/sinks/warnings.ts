import { log } from '../runtime/logger.js';

/** Tags that are made afresh on each step would otherwise fill the log and the memory. */
const MOST_SUBJECTS = 100;

/** Returns a function that warns about each subject once, however many steps repeat the fault. */
export function warnOncePerSubject(): (subject: string, message: string) => void {
  const warnedOf = new Set<string>();
  return (subject, message) => {
    if (warnedOf.has(subject) || warnedOf.size >= MOST_SUBJECTS) return;
    warnedOf.add(subject);
    log.warn(message);
  };
}
