// The axes of a view of the windows in a batch of images. A tap is a position within a window.
export const BATCH = 0;
export const ROW = 1;
export const COLUMN = 2;
export const TAP_ROW = 3;
export const TAP_COLUMN = 4;
export const CHANNEL = 5;
