// Stands in for TensorFlow's server between its creation and `makePrivate`. Prints what becomes of a connection made then.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { makePrivate } from '../../../src/cluster/private-port.node.js';

const server = createServer({ allowHalfOpen: true }, (socket) => socket.on('error', () => {})).listen(4000);
await once(server, 'listening');
const early = connect(4000, '127.0.0.1').resume();
await Promise.all([once(early, 'connect'), once(server, 'connection')]);
const isPrivate = makePrivate(4000);
await once(early, 'close');
const [{ code }] = await once(connect(4000, '127.0.0.1'), 'error');
console.log(JSON.stringify({ isPrivate, later: code }));
process.exit();
