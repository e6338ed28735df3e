// Digests that tell one input from another, in any process. They guard against mistakes, not against forgery.
import { sha256 } from '@noble/hashes/sha256';
import { bytesToHex } from '@noble/hashes/utils';
import crc32 from 'crc-32';
import { bytesOf } from '../runtime/value.js';
import { isColumn, isTensor, toCells } from './columns.js';

export function digestOfText(text: string): string {
  return bytesToHex(sha256(text)).slice(0, 32);
}

/** Covers every cell of any nesting of objects, lists and tensors. A checksum, as data may run to gigabytes. */
export function digestOfData(data: unknown): string {
  let checksum = 0;
  const addText = (text: string) => {
    checksum = crc32.str(`${text};`, checksum);
  };
  const add = (item: unknown): void => {
    if (typeof item !== 'object' || item === null || item instanceof Date) addText(`${typeof item} ${String(item)}`);
    else if (ArrayBuffer.isView(item)) {
      checksum = crc32.buf(bytesOf(item), checksum);
    } else if (isTensor(item) || isColumn(item)) {
      const { shape, dtype, data } = toCells(item, 'The data');
      addText(`${dtype} ${shape}`);
      add(data);
    } else if (Array.isArray(item)) {
      addText(`list ${item.length}`);
      if (item.every((cell) => typeof cell === 'number')) add(Float64Array.from(item));
      else item.forEach(add);
    } else add(Object.entries(item));
  };
  add(data);
  return (checksum >>> 0).toString(16);
}
