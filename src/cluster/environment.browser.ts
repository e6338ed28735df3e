/** A page has no TF_CONFIG, so it is never part of a cluster. */
export function tfConfigText(): undefined {
  return undefined;
}
