import { connect } from 'node:net';

const TIMEOUT_MS = 5000;

export const hasSockets: boolean = true;

/**
 * Sends `text` on a connection of its own. Carbon acknowledges nothing, so text written to a standing connection
 * vanishes if the server has gone meanwhile. An orderly close is the nearest thing to a receipt.
 */
export function sendText(host: string, port: number, text: string, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const socket = connect({ host, port, timeout: TIMEOUT_MS });
    const abort = (): unknown => socket.destroy(new Error('no answer came'));
    signal.addEventListener('abort', abort);
    socket.on('timeout', () => (socket.writableFinished ? socket.destroy() : abort()));
    socket.on('error', (error: NodeJS.ErrnoException) => reject(new Error(error.message || error.code)));
    socket.on('close', () => resolve(signal.removeEventListener('abort', abort)));
    socket.resume().end(text);
  });
}
