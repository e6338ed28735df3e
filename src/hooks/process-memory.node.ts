/** The memory that the process holds in RAM now. */
export function residentBytes(): number {
  return process.memoryUsage.rss();
}

/** The most that it has held at any time, also between two readings. */
export function peakResidentBytes(): number {
  return Math.max(residentBytes(), 1024 * process.resourceUsage().maxRSS);
}
