/** The text is not trimmed, because in TensorFlow an empty value is an error and does not mean a single process. */
export function tfConfigText(): string | undefined {
  return process.env.TF_CONFIG;
}
