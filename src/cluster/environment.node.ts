/** Untrimmed, because in TensorFlow an empty value is an error and does not mean a process on its own. */
export function tfConfigText(): string | undefined {
  return process.env.TF_CONFIG;
}
