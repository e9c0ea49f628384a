"""Noticing a cut or a cross-fade from one shot to another."""

import math
from collections import deque
from collections.abc import Iterable

import cv2
import numpy as np

from ...scene.arrays import Array, Image

_TINY_PX = 24
MIN_CHANGE = 0.55
"""The least change that is a cut. Change is 1 less the correlation of two tiny frames, which ignores exposure."""
MIN_JUMP = 3.0
"""How many times the recent change a cut must be, so that a fast pan is not one."""
MAX_GLITCH_FRAMES = 3
"""If the picture is back within this many frames, those between were a flash or damage."""
FADE_SPANS = (8, 16, 32, 64, 128)
"""The numbers of frames over which a cross-fade is looked for."""
MAX_UNMIXED = 0.1
"""The share of a cross-fade's middle frame that a mix of its ends may leave unexplained. A pan leaves far more."""
MIN_MIX = 0.2
"""The least weight of each end in that mix."""

_NOISE = 16 * 3 * _TINY_PX**2
"""The sensor noise that is allowed for, in grey levels squared, over a tiny frame. With less than it, one is blank."""
_CHANGE_DECAY = 0.7
"""The share of the recent change that is left after each frame."""


class CutFinder:
    """Shot boundary detection, by normalised cross-correlation of each frame with those before."""

    def __init__(self) -> None:
        self._shot: deque[Array] = deque(maxlen=FADE_SPANS[-1])  # Newest first.
        self._recent_change = 0.0

    def is_cut(self, samples: Image, following: Iterable[Image] = ()) -> bool:
        """From a frame's `samples`. A blank one belongs to the shot before it. Those of the `following` frames are read
        only to confirm a cut."""
        tiny = _tiny(samples)
        if tiny @ tiny < _NOISE:
            return False
        change = _change(tiny, self._shot[0]) if self._shot else 0.0
        is_jump = change > max(MIN_CHANGE, MIN_JUMP * self._recent_change)
        if is_jump and any(_change(_tiny(later), self._shot[0]) < MIN_CHANGE / 2 for later in following):
            return False
        self._recent_change = max(change, _CHANGE_DECAY * self._recent_change)
        spans = (span for span in FADE_SPANS if span <= len(self._shot))
        is_cut = is_jump or any(_is_fade(self._shot[span - 1], self._shot[span // 2 - 1], tiny) for span in spans)
        if is_cut:
            self._shot.clear()
        self._shot.appendleft(tiny)
        return is_cut


def _tiny(samples: Image) -> Array:
    """A few hundred pixels, less their mean colour, as a vector."""
    tiny = cv2.resize(samples, (_TINY_PX,) * 2, interpolation=cv2.INTER_AREA).astype(np.float32)
    tiny -= cv2.mean(tiny)[:3]
    return np.asarray(tiny.ravel())


def _change(one: Array, other: Array) -> float:
    return 1 - (float(one @ other) + _NOISE) / math.sqrt((float(one @ one) + _NOISE) * (float(other @ other) + _NOISE))


def _is_fade(first: Array, middle: Array, last: Array) -> bool:
    """Whether the ends are as unlike as across a cut, and the middle is a mix of the two."""
    if _change(first, last) < MIN_CHANGE:
        return False
    ends = np.stack([first, last])
    weights = np.linalg.lstsq(ends @ ends.T, ends @ middle)[0]
    unmixed = middle - weights @ ends
    return bool(weights.min() > MIN_MIX and unmixed @ unmixed < MAX_UNMIXED * (middle @ middle))
