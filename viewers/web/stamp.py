"""A frame's number, written in a strip under its picture, so that a result can be drawn over exactly that frame.

Browsers share no way to learn a frame's RTP timestamp, but pixels survive every codec, loss and change of size.
The strip is 32 black or white cells: 12 bits of number, 12 of the picture's height, and 8 that check them.
`page/stamp.js` is the other end.
"""

import numpy as np

from ...scene.arrays import Image

STRIP_PX = 16
CELLS = 32
NUMBERS = 4096


def stamped(image: Image, number: int) -> Image:
    height, width = image.shape[:2]
    value = number % NUMBERS << 12 | height
    bits = (value << 8 | _check(value)) >> (CELLS - 1 - np.arange(width) * CELLS // width) & 1
    return np.concatenate([image, np.broadcast_to(255 * bits.astype(np.uint8)[:, None], (STRIP_PX, width, 3))])


def unstamped(image: Image) -> tuple[Image, int | None]:
    """The picture and its number; or, if no strip can be read, the whole image and None."""
    height, width = image.shape[:2]
    cells = image[height - 1 - height // 256, (2 * np.arange(CELLS) + 1) * width // (2 * CELLS), 1]
    value, check = divmod(int.from_bytes(np.packbits(cells > 127).tobytes()), 256)
    number, sent_height = divmod(value, 4096)
    if check != _check(value) or sent_height < STRIP_PX:
        return image, None
    return image[: round(height * sent_height / (sent_height + STRIP_PX))], number


def _check(value: int) -> int:
    return value % 251 ^ 0xA5
