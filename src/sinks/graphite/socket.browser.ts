export const hasSockets: boolean = false;

export function sendText(): Promise<void> {
  return Promise.reject(new Error('a browser cannot open a TCP connection'));
}
