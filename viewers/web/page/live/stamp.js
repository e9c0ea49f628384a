// A frame's number, in a strip under its picture. `stamp.py` is the other end, and describes it.

export const STRIP_PX = 16;
export const NUMBERS = 4096;
const CELLS = 32;

const check = (value) => (value % 251) ^ 0xa5;

/** Fill the last rows of a 2D context. */
export function writeStamp(context, number) {
  const { width, height } = context.canvas;
  const value = (number << 12) | (height - STRIP_PX);
  const bits = (value << 8) | check(value);
  context.fillStyle = "black";
  context.fillRect(0, height - STRIP_PX, width, STRIP_PX);
  context.fillStyle = "white";
  for (let cell = 0; cell < CELLS; cell++) {
    if (bits << cell < 0) context.fillRect((cell * width) / CELLS, height - STRIP_PX, width / CELLS, STRIP_PX);
  }
}

const reader = Object.assign(document.createElement("canvas"), { width: CELLS, height: 1 }).getContext("2d", {
  willReadFrequently: true,
});

/** The number on a canvas whose size has not changed since it was stamped, or null. */
export function readStamp(canvas) {
  reader.drawImage(canvas, 0, canvas.height - STRIP_PX / 2, canvas.width, 1, 0, 0, CELLS, 1);
  const pixels = reader.getImageData(0, 0, CELLS, 1).data;
  let bits = 0;
  for (let cell = 0; cell < CELLS; cell++) bits = (bits << 1) | (pixels[4 * cell + 1] > 127);
  return (bits & 255) === check(bits >>> 8) ? bits >>> 20 : null;
}
